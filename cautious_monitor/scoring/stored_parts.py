"""A bundle's parts as JSON and arrays. The kinds and their fields' names are the stored format.

A later release may add a kind, or a field whose default is None. Such a field is written only
when it is set, so an older bundle still opens, and keeps the version that a journal knows it by.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from cautious_monitor.records import Expected, Truth
from cautious_monitor.scoring.bundle_files import Arrays
from cautious_monitor.scoring.calibrators import Histogram, Isotonic, Temperature
from cautious_monitor.scoring.directions import Sphere
from cautious_monitor.scoring.discriminators import Fusion, Ranked
from cautious_monitor.scoring.distances import Mahalanobis, Neighbours
from cautious_monitor.scoring.head import LinearHead
from cautious_monitor.scoring.inferences import Inferences
from cautious_monitor.scoring.kept_reference import KeptReference
from cautious_monitor.scoring.lengths import LengthRange
from cautious_monitor.scoring.p_values import NullDistribution
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.scoring.settings import Settings
from cautious_monitor.scoring.x2 import X2, Gaussian, Gaussians

KINDS: dict[str, type] = {
    "settings": Settings,
    "expected": Expected,
    "profile": ReferenceProfile,
    "linear_head": LinearHead,
    "kept_reference": KeptReference,
    "inferences": Inferences,
    "truth": Truth,
    "histogram": Histogram,
    "isotonic": Isotonic,
    "temperature": Temperature,
    "ranked": Ranked,
    "sphere": Sphere,
    "mahalanobis": Mahalanobis,
    "neighbours": Neighbours,
    "length_range": LengthRange,
    "fusion": Fusion,
    "null_distribution": NullDistribution,
    "x2": X2,
    "gaussians": Gaussians,
    "gaussian": Gaussian,
}


def encode_fields(whole: Any, arrays: Arrays, prefix: str = "") -> dict[str, Any]:
    """A dataclass's fields as JSON. Each array moves to `arrays`, and leaves its key behind."""
    return {
        field.name: _encode(value, arrays, prefix + field.name)
        for field in fields(whole)
        if (value := getattr(whole, field.name)) is not None or field.default is not None
    }


def decode_fields(content: Mapping[str, Any], arrays: Arrays) -> dict[str, Any]:
    """The reverse of `encode_fields`. It builds nothing but the classes in KINDS."""
    return {name: _decode(value, arrays) for name, value in content.items() if name != "kind"}


def _encode(value: Any, arrays: Arrays, place: str) -> Any:
    if isinstance(value, np.ndarray):
        arrays[place] = value
        return {"array": place}
    if isinstance(value, tuple):
        return [_encode(item, arrays, f"{place}.{index}") for index, item in enumerate(value)]
    if isinstance(value, dict):
        return {"json": value}
    for name, kind in KINDS.items():
        if type(value) is kind:
            return {"kind": name} | encode_fields(value, arrays, f"{place}.")
    return value


def _decode(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if "kind" in value:
        return KINDS[value["kind"]](**decode_fields(value, arrays))
    return arrays[value["array"]] if "array" in value else value["json"]
