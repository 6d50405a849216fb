"""All models at a glance."""

from typing import Any

from grafana_foundation_sdk.models.dashboard import DynamicConfigValue

from dashboards.frame import TAG, board
from dashboards.panels import (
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
        Column("Records", gauge("window_records"), COUNT),
        Column("OoD fraction", gauge("ood_fraction"), SHARE),
        Column("Estimated ECauE", gauge("ecaue_estimate")),
        Column("Labels", gauge("window_labels"), COUNT),
        Column("ECauE", gauge("ecaue")),
        Column("Accuracy", gauge("accuracy"), SHARE),
        Column("OoD test", CHOSEN.drift(test="ood"), states=TEST_STATES),
        Column("Shift test", CHOSEN.drift(test="shift"), states=TEST_STATES),
        Column("Calibration test", CHOSEN.drift(test="calibration"), states=TEST_STATES),
    )
    link = DynamicConfigValue("links", [{"title": "Open this model", "url": _MODEL_BOARD}])
    over_time = [
        timeline(
            "Verdicts",
            "Red is drift, grey too little traffic to judge, and a gap a monitor that is down.",
            Line("{{model}}", CHOSEN.verdict()),
            VERDICTS,
        ),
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
