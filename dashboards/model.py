"""One model, in the order in which an operator asks."""

from typing import Any

from dashboards.frame import board
from dashboards.panels import (
    BUDGET_STATES,
    COUNT,
    ERROR,
    GREY,
    PER_SECOND,
    SHARE,
    TEST_STATES,
    VERDICTS,
    Column,
    Line,
    bars,
    graph,
    grid,
    heat,
    number,
    numbers,
    state,
    timeline,
    word,
)
from dashboards.queries import ONE

gauge, rate = ONE.gauge, ONE.rate


def build() -> Any:
    rows = {
        "Can it be trusted now?": _now(),
        "Does the error budget hold?": _budget(),
        "Is data arriving?": _traffic(),
        "Has the traffic changed?": _drift(),
        "Is confidence still honest?": _calibration(),
        "Is the model as good as it was?": _performance(),
        "Which segment?": _segments(),
        "Did the refit help?": _refits(),
    }
    return board("model", "one model", ONE, rows)


def _now() -> list[Any]:
    return [
        numbers(
            "Automated",
            "The share of the latest records that were accepted, and that of the reference.",
            SHARE,
            Line("Now", gauge("budget_automated_fraction")),
            Line("Certified", gauge("budget_certified_fraction")),
        )
        .no_value("–")
        .span(6),
        state(
            "Error budget",
            "Holds and broken rest on labels of accepted records; fit --max-error sets a budget.",
            ONE.budget_state(),
            BUDGET_STATES,
        ).span(6),
        numbers(
            "Error among the accepted",
            "The share that are wrong, of the latest accepted records with a label.",
            SHARE,
            Line("Labelled", gauge("budget_error")),
            Line("Budget", gauge("budget_max_error")),
        )
        .no_value("–")
        .span(6),
        state(
            "Verdict", "Healthy means enough traffic and no test firing.", ONE.verdict(), VERDICTS
        ).span(6),
        number(
            "Records",
            "The records in the window, on which the other figures rest.",
            COUNT,
            gauge("window_records"),
        ),
        number(
            "OoD fraction",
            "At least about this share of the inputs is unlike the reference.",
            SHARE,
            gauge("ood_fraction"),
        ),
        number(
            "Estimated accuracy",
            "Accuracy without labels, counting every OoD input as answered wrongly.",
            SHARE,
            gauge("accuracy_estimate"),
        ),
        number(
            "Labelled accuracy",
            "Accuracy on the window's labels, weighted to the traffic under an error budget.",
            SHARE,
            gauge("accuracy"),
        ),
        word("Bundle", "The version that serves.", gauge("bundle_info", "version"), "version"),
        word("Refit", "The status page gives this state's reason.", ONE.refit_state(), "state"),
    ]


def _budget() -> list[Any]:
    graphs = [
        graph(
            "Share automated",
            "It falls below the certified share when traffic is harder or the threshold tightens.",
            SHARE,
            Line("Automated", gauge("budget_automated_fraction"), "blue"),
            Line("Certified", gauge("budget_certified_fraction"), "purple", dashed=True),
        ).max(1),
        graph(
            "Error against the budget",
            "The error among labelled accepted records, with its 95% band, should lie under the "
            "budget.",
            SHARE,
            Line("Labelled", gauge("budget_error"), "blue"),
            Line("95% high", gauge("budget_error_high"), "blue", fill_down_to="95% low"),
            Line("95% low", gauge("budget_error_low"), "blue"),
            Line("Expected", gauge("budget_expected_error"), "green"),
            Line("Budget", gauge("budget_max_error"), "red", dashed=True),
        ),
        graph(
            "Threshold",
            "The least chance of being right that is accepted; a gap means that nothing is.",
            ERROR,
            Line("Now", gauge("budget_threshold"), "blue"),
            Line("Certified", gauge("budget_certified_threshold"), "purple", dashed=True),
        ).max(1),
        graph(
            "Labels of accepted records",
            "To settle an unverified budget, label about as many more audits as are needed.",
            COUNT,
            Line("In use", gauge("budget_labels"), "green"),
            Line("Needed", gauge("budget_labels_needed"), "orange"),
        ),
    ]
    # One low row, since a model without a budget has nothing to show in it.
    return [each.no_value("No budget, or no data").span(6).height(7) for each in graphs]


def _traffic() -> list[Any]:
    return [
        graph(
            "Traffic",
            "Refused records should stay at zero; the health board splits them by reason.",
            PER_SECOND,
            Line("Records", rate("records_total"), "blue"),
            Line("Labels", rate("labels_total"), "green"),
            Line("Audits", f"{rate('audits_total')} and {gauge('budget_max_error')}", "purple"),
            Line("Refused", rate("rejected_records_total"), "red"),
        ),
        graph(
            "In the window",
            "The counts behind every figure below: distrust a figure that rests on few.",
            COUNT,
            Line("Records", gauge("window_records"), "blue"),
            Line("Labels", gauge("window_labels"), "green"),
        ),
    ]


def _drift() -> list[Any]:
    evidence = f"{gauge('drift_statistic', 'test')} / {gauge('drift_threshold', 'test')}"
    return [
        graph(
            "OoD fraction, with its interval",
            "On healthy traffic the 95% band touches zero and the flagged share sits at α.",
            SHARE,
            Line("OoD fraction", gauge("ood_fraction"), "orange"),
            Line("95% high", gauge("ood_fraction_high"), "orange", fill_down_to="95% low"),
            Line("95% low", gauge("ood_fraction_low"), "orange"),
            Line("Flagged", gauge("flagged_fraction"), "blue"),
            Line("α", gauge("alpha"), GREY, dashed=True),
        ),
        timeline(
            "Drift tests",
            "ood is unfamiliar inputs, shift a changed make-up, calibration dishonest confidence, "
            "stuck one input that keeps arriving, budget too many errors among the accepted, "
            "performance a worse model, and base_rate a changed share of a class.",
            Line("{{test}}", ONE.drift()),
            TEST_STATES,
        ),
        heat(
            "OoD probability g",
            "Healthy traffic lies in the bottom row, and unfamiliar inputs in the top one.",
            gauge("ood_probability_fraction", "bin"),
        ),
        heat(
            "Cautious confidence h",
            "Records that move to the middle rows are ones on which the model should abstain.",
            gauge("cautious_confidence_fraction", "bin"),
        ),
        graph(
            "Class mix",
            "A band that swells or vanishes is a change in what the model predicts.",
            SHARE,
            Line("{{class}}", gauge("class_fraction", "class")),
            stacked=True,
        ).max(1),
        graph(
            "Evidence of drift",
            "A test fires on passing its threshold, after which ood starts again from halfway.",
            SHARE,
            Line("{{test}}", evidence),
            Line("Threshold", f"max({evidence}) * 0 + 1", "red", dashed=True),
        ),
    ]


def _calibration() -> list[Any]:
    labels, accuracy = gauge("reliability_labels", "bin"), gauge("reliability_accuracy", "bin")
    return [
        graph(
            "ECauE",
            "Lower is better, and the gap up to ECauE(f, 0) is what the OoD probability gains you.",
            ERROR,
            Line("Labelled", gauge("ecaue"), "blue"),
            Line("Estimated", gauge("ecaue_estimate"), "green"),
            Line("ECauE(f, 0)", gauge("ecaue_without_g"), "orange"),
            Line("Noise floor", gauge("ecaue_noise_floor"), GREY, dashed=True),
            Line("Reference", gauge("reference_ecaue"), "purple", dashed=True),
        ),
        graph(
            "Accuracy",
            "Labelled accuracy below the estimate means that familiar inputs have become harder.",
            SHARE,
            Line("Labelled", gauge("accuracy"), "blue"),
            Line("Estimated", gauge("accuracy_estimate"), "green"),
            Line("Reference", gauge("reference_accuracy"), "purple", dashed=True),
        ).max(1),
        bars(
            "Reliability by bin of f",
            "Honest confidence makes the two bars of each bin equally tall.",
            SHARE,
            "bin",
            Column("Confidence", gauge("reliability_confidence", "bin")),
            Column("Accuracy", accuracy),
        ).max(1),
        bars(
            "Labels by bin of f",
            "The labels behind each pair of bars: ignore a bin that has few.",
            COUNT,
            "bin",
            Column("Labels", labels),
            Column("Answered rightly", f"round({labels} * {accuracy})"),
        ),
    ]


def _performance() -> list[Any]:
    def of_class(name: str, figure: str, unit: str = SHARE) -> Column:
        return Column(name, gauge(f"performance_class_{figure}", "class"), unit)

    return [
        graph(
            "Accuracy against the baseline",
            "Labels are compared with the baseline at their own class mix. No refit moves it.",
            SHARE,
            Line("Recent labels", gauge("performance_accuracy"), "blue"),
            Line("Baseline at this mix", gauge("performance_expected_accuracy"), "green"),
            Line("Baseline", gauge("performance_baseline_accuracy"), "purple", dashed=True),
        ).max(1),
        graph(
            "Recall by class",
            "One line falling alone is a class that the model has stopped finding.",
            SHARE,
            Line("{{class}}", gauge("performance_class_recall", "class")),
        )
        .max(1)
        .no_value("No labels, or over ten classes and none has strayed"),
        grid(
            "Classes against the baseline",
            "The furthest from its baseline is on top. Of over ten, they show while a test fires.",
            "class",
            "Rank",
            of_class("Rank", "rank", COUNT),
            of_class("Labels", "labels", COUNT),
            of_class("Recall", "recall"),
            of_class("Baseline recall", "baseline_recall"),
            of_class("Precision", "precision"),
            of_class("Baseline precision", "baseline_precision"),
            of_class("Share", "fraction"),
            of_class("Baseline share", "baseline_fraction"),
            rising=True,
        ),
    ]


def _segments() -> list[Any]:
    return [
        grid(
            "Segments",
            "A segment far above the others is where to look for the cause.",
            "segment",
            "OoD fraction",
            Column("OoD fraction", gauge("segment_ood_fraction", "segment"), SHARE),
            Column("Records", gauge("segment_records", "segment"), COUNT),
            Column("ECauE", gauge("segment_ecaue", "segment")),
            Column("Labels", gauge("segment_labels", "segment"), COUNT),
            Column(
                "OoD test",
                gauge("segment_drift", "segment"),
                states={0: ("Not firing", GREY), 1: TEST_STATES[1]},
            ),
        ).span(12),
        graph(
            "OoD fraction by segment",
            "One line rising alone points to one source; all rising together, to a shared cause.",
            SHARE,
            Line("{{segment}}", gauge("segment_ood_fraction", "segment")),
        ),
    ]


def _refits() -> list[Any]:
    return [
        timeline(
            "Refit state",
            "After a promotion ECauE should fall, and the tests of the inputs go quiet.",
            Line("{{state}}", ONE.refit_state()),
            {1: (" ", "blue")},
        ),
        graph(
            "Labels still needed",
            "A waiting refit starts by itself when this reaches zero.",
            COUNT,
            Line("Labels", gauge("refit_labels_needed"), "orange"),
        ),
    ]
