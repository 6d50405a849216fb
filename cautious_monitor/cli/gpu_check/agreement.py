"""Whether two paths gave the same results, as far as 16-bit rounding and another decoder allow."""

import math

import numpy as np
from scipy.spatial.distance import pdist

from cautious_monitor.arrays import Floats
from cautious_monitor.cli.gpu_check.report import Report

EMBEDDING_TOLERANCE = 0.25
"""Of the usual distance between two inputs. Random weights put all embeddings close together, so
a share of their length would let a mix-up pass."""
ANSWER_TOLERANCE = 0.05
"""The mean gap in p-values, and in confidences. Unrelated inputs' p-values differ by a third."""
LARGEST_GAP = 0.2
"""For one answer, which a mean would hide. On a CPU, bf16 makes up to 0.03."""
_DEVIATIONS = 3.5


def check_embeddings(report: Report, name: str, plain: Floats, other: Floats) -> None:
    gap = np.linalg.norm(other - plain, axis=1).max() / np.median(pdist(plain))
    detail = f"the largest gap is {gap:.3f} of that between inputs; at most {EMBEDDING_TOLERANCE}"
    report.check(name, gap <= EMBEDDING_TOLERANCE, detail)


def check_answers(report: Report, name: str, **pairs: tuple[Floats, Floats]) -> None:
    gaps = {field: np.abs(np.subtract(*pair)) for field, pair in pairs.items()}
    found = " and ".join(f"{gap.mean():.4f} in {field}" for field, gap in gaps.items())
    largest = np.max(list(gaps.values()))
    passed = largest <= LARGEST_GAP and all(gap.mean() <= ANSWER_TOLERANCE for gap in gaps.values())
    detail = f"a mean gap of {found}, of {ANSWER_TOLERANCE} allowed"
    report.check(name, passed, f"{detail}; the largest is {largest:.3f}, of {LARGEST_GAP}")


def check_flagged(report: Report, name: str, p_values: Floats, alpha: float, rows: int) -> None:
    """Chance has two sources: these inputs, and the reference's `rows`."""
    flagged = np.mean(p_values < alpha)
    slack = _DEVIATIONS * math.sqrt(alpha * (1 - alpha) * (1 / len(p_values) + 1 / rows))
    detail = (
        f"{flagged:.1%} of {len(p_values):,} clean inputs, at alpha {alpha:g}; a reference of "
        f"{rows:,} allows {max(alpha - slack, 0):.1%} to {alpha + slack:.1%}"
    )
    report.check(name, abs(flagged - alpha) <= slack, detail)
