"""The names and meanings of `evaluate`'s figures, shared by the terminal and the report."""

from dataclasses import dataclass
from typing import Any

UNDEFINED = "n/a"


@dataclass(frozen=True)
class Line:
    name: str
    value: str
    meaning: str


def percent(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.1%}"


def decimal(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.3f}"


def evaluation_lines(figures: dict[str, Any], alpha: float) -> dict[str, list[Line]]:
    """The figures under their headings."""
    interval = f"{percent(figures['ood_fraction_low'])} to {percent(figures['ood_fraction_high'])}"
    sections = {
        "Without labels": [
            ("Flagged", percent, "flagged_fraction", f"g > 0; {alpha * 100:g}% on clean traffic"),
            ("OoD fraction", percent, "ood_fraction", f"a lower bound; 95% interval {interval}"),
            ("Estimated accuracy", percent, "accuracy_estimate", "if ID accuracy has not changed"),
            ("Estimated ECauE", decimal, "ecaue_estimate", "likewise"),
        ],
        "With labels": [
            ("Accuracy", percent, "accuracy", "an OoD record counts as wrong"),
            ("ECE", decimal, "ece", "of f, on ID records"),
            ("ECauE without g", decimal, "ecaue_without_g", "calibration alone"),
            ("ECauE", decimal, "ecaue", "of h; lower is better"),
            ("ECauE, adaptive g", decimal, "ecaue_adaptive", "as served while drift is firing"),
            ("Noise floor", decimal, "ecaue_noise_floor", "ECauE of a perfect h on these labels"),
        ],
        "OoD detection (OoD is the positive class)": [
            ("Labelled OoD", percent, "labelled_ood_fraction", "of the labelled records"),
            ("ID flagged", percent, "id_flagged_fraction", "false alarms"),
            ("OoD flagged", percent, "ood_flagged_fraction", "caught"),
            ("AUROC", decimal, "auroc", "of the OoD score"),
            ("PRAUC", decimal, "prauc", "average precision"),
            ("FPR95", percent, "fpr95", "ID flagged when 95% of OoD is caught"),
        ],
    }
    return {
        heading: [Line(name, show(figures[key]), meaning) for name, show, key, meaning in lines]
        for heading, lines in sections.items()
    }
