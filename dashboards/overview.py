"""All models at a glance."""

from typing import Any

from grafana_foundation_sdk.models.dashboard import DynamicConfigValue

from dashboards.frame import TAG, board
from dashboards.panels import (
    BUDGET_STATES,
    COUNT,
    ERROR,
    PER_SECOND,
    SHARE,
    TEST_STATES,
    VERDICTS,
    Column,
    Line,
    graph,
    grid,
    timeline,
)
from dashboards.queries import CHOSEN

gauge = CHOSEN.gauge
_NO_BUDGETS = "No budgets, or no data"
_MODEL_BOARD = (
    f"/d/{TAG}-model?var-model=${{__value.text:percentencode}}"
    "&${datasource:queryparam}&${window:queryparam}&${__url_time_range}"
)


def build() -> Any:
    models = grid(
        "Models",
        "The worst model is on top; click its name for the reason.",
        "model",
        "Verdict",
        Column("Verdict", CHOSEN.verdict(), states=VERDICTS),
        Column("Automated", gauge("budget_automated_fraction"), SHARE),
        Column("Error budget", CHOSEN.budget_state(), states=BUDGET_STATES),
        Column("Accepted error", gauge("budget_error"), SHARE),
        Column("Allowed", gauge("budget_max_error"), SHARE),
        Column("Records", gauge("window_records"), COUNT),
        Column("OoD fraction", gauge("ood_fraction"), SHARE),
        Column("Labels", gauge("window_labels"), COUNT),
        Column("ECauE", gauge("ecaue")),
        Column("Accuracy", gauge("accuracy"), SHARE),
        Column("OoD test", CHOSEN.drift(test="ood"), states=TEST_STATES),
        Column("Shift test", CHOSEN.drift(test="shift"), states=TEST_STATES),
        Column("Calibration test", CHOSEN.drift(test="calibration"), states=TEST_STATES),
        Column("Performance test", CHOSEN.drift(test="performance"), states=TEST_STATES),
    )
    link = DynamicConfigValue("links", [{"title": "Open this model", "url": _MODEL_BOARD}])
    over_time = [
        timeline(
            "Verdicts",
            "Red is an alarm, grey too little traffic to judge, and a gap a monitor that is down.",
            Line("{{model}}", CHOSEN.verdict()),
            VERDICTS,
        ),
        timeline(
            "Error budgets",
            "Grey is a budget that no labels bear out. Models without a budget are left out.",
            Line("{{model}}", f"({CHOSEN.budget_state()}) > 0"),
            BUDGET_STATES,
        ).no_value(_NO_BUDGETS),
        graph(
            "Share automated",
            "The share of records that are accepted; the rest are sent for review.",
            SHARE,
            Line("{{model}}", gauge("budget_automated_fraction")),
        )
        .max(1)
        .no_value(_NO_BUDGETS),
        graph(
            "Records a second",
            "A line that falls to zero is a model that is no longer being watched.",
            PER_SECOND,
            Line("{{model}}", CHOSEN.rate("records_total")),
        ),
        graph(
            "OoD fraction",
            "The share of inputs unlike the reference, which is near zero on healthy traffic.",
            SHARE,
            Line("{{model}}", gauge("ood_fraction")),
        ),
        graph(
            "Estimated ECauE",
            "How far the cautious confidence is from honest, without labels; lower is better.",
            ERROR,
            Line("{{model}}", gauge("ecaue_estimate")),
        ),
    ]
    rows = {"Now": [models.override_by_name("model", [link])], "Over time": over_time}
    return board("overview", "all models", CHOSEN, rows)
