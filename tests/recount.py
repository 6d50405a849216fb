"""Window figures recounted one record at a time, sharing no code with the product."""

from collections import defaultdict


def ecaue(results, truths):
    """`truths` holds (correct, ood) for each result."""
    gaps = defaultdict(float)
    for result, (correct, ood) in zip(results, truths, strict=True):
        cell = tuple(min(int(result[name] * 10), 9) for name in ("confidence", "ood_probability"))
        gaps[cell] += (0.5 if ood else correct) - result["cautious_confidence"]
    return sum(map(abs, gaps.values())) / len(results)


def truths(results, labels):
    """A label that is no class index marks an OoD record."""
    return [
        (result["prediction"] == label, label is None or label < 0)
        for result, label in zip(results, labels, strict=True)
    ]
