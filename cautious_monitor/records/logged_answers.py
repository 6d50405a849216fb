"""The answer that a local client gave, which it sends with the record. It is no user's field."""

import math
import struct

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from cautious_monitor.arrays import Bools
from cautious_monitor.records.columns import Columns, is_present

LoggedAnswers = NDArray[np.void]

LOGGED_ANSWER = "logged_answer"
"""A binary column of an Arrow body. A value is empty if the client refused the record."""
FORMAT = 1
# Each value's type and range. The order is part of the format.
_VALUES = {
    "prediction": ("<i4", 0, math.inf),
    "confidence": ("<f8", 0, 1),
    "ood_probability": ("<f8", 0, 1),
    "cautious_confidence": ("<f8", 0, 1),
    "p_value": ("<f8", 0, 1),
    "ood_score": ("<f8", -math.inf, math.inf),
    "empirical_p_value": ("<f8", 0, 1),
    "conditional_p_value": ("<f8", 0, 1),
    "ignorance": ("<f8", 0, 1),
    "stratum": ("u1", 0, 3),
    "max_error": ("<f4", 0, 1),
    "chance_right": ("<f4", 0, 1),
    "unfamiliar": ("u1", 0, 1),
    "audit": ("u1", 0, 1),
    "audit_chance": ("<f4", 0, 1),
    "own_ood_probability": ("<f8", 0, 1),  # the bundle's, before the table raised it
}
SCORE_NAMES = tuple(_VALUES)[:-1]
"""The values that are fields of `Scores`."""
ANSWER = np.dtype(
    [("format", "u1"), ("bundle_version", "S12"), *((k, v[0]) for k, v in _VALUES.items())]
)
"""A row of zeros stands for no answer."""
ANSWER_STRUCT = struct.Struct("<B12s" + "".join(ANSWER[name].char for name in _VALUES))
"""The same bytes, and quicker for writing one."""
_ROUNDING = 1e-6
# The records of each version take a transaction of their own.
_MAX_VERSIONS = 32


def read_logged_answers(columns: Columns, most_classes: int) -> LoggedAnswers:
    """Refuses the rows whose answer no client could have given."""

    def refuse(rows: Bools, detail: str) -> None:
        columns.faults.where(rows, "record", f"its logged answer {detail}")

    values = columns.binaries(LOGGED_ANSWER)
    sizes = pc.binary_length(values).fill_null(-1).to_numpy()
    columns.faults.where(sizes == 0, "record", "was refused by the client's copy of the bundle")
    answers, fits = np.zeros(columns.count, ANSWER), sizes == ANSWER.itemsize
    answers[fits] = np.frombuffer(b"".join(values.filter(fits).to_pylist()), ANSWER)
    unknown = is_present(values) & (answers["format"] != FORMAT)
    refuse(unknown, f"is not in format {FORMAT}; the monitor must be as new as its clients")
    for name, (_, least, most) in _VALUES.items():
        most = most_classes - 1 if name == "prediction" else most
        wrong = ~((answers[name] >= least) & (answers[name] <= most + _ROUNDING))
        refuse(wrong, f"has a value of {name} that is not from {least} to {most}")
    has_budget = answers["max_error"] > 0
    refuse(has_budget != (answers["stratum"] > 0), "has one of an action and a budget alone")
    could_be_audited = has_budget & (answers["audit_chance"] > 0)
    refuse((answers["audit"] > 0) & ~could_be_audited, "is an audit that had no chance")
    versions = answers["bundle_version"]
    is_hash = np.strings.str_len(versions) == versions.itemsize
    is_hash &= np.strings.strip(versions, b"0123456789abcdef") == b""
    refuse(fits & ~is_hash, "names no bundle version")
    named, counts = np.unique(versions[fits & columns.faults.usable], return_counts=True)
    rarest = named[np.argsort(-counts)[_MAX_VERSIONS:]]
    refuse(np.isin(versions, rarest), f"is of one of over {_MAX_VERSIONS} versions in a batch")
    return answers


def are_of_others(answers: LoggedAnswers, version: str) -> Bools:
    """Which records were answered by another bundle than this."""
    others: Bools = (answers["format"] > 0) & (answers["bundle_version"] != version.encode())
    return others
