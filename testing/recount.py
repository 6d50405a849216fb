"""Window figures recounted one record at a time, sharing no code with the product."""

from collections import defaultdict


def ecaue(results, truths):
    """`truths` holds (correct, ood) for each result."""
    add_gaps(gaps := defaultdict(float), results, truths)
    return sum(map(abs, gaps.values())) / len(results)


def add_gaps(gaps, results, truths):
    """Adds each result's target less its h to its (f, g) cell."""
    for result, (correct, ood) in zip(results, truths, strict=True):
        cell = tuple(min(int(result[name] * 10), 9) for name in ("confidence", "ood_probability"))
        gaps[cell] += (0.5 if ood else correct) - result["cautious_confidence"]


def truths(results, labels):
    """A label that is no class index marks an OoD record."""
    return [
        (result["prediction"] == label, label is None or label < 0)
        for result, label in zip(results, labels, strict=True)
    ]
