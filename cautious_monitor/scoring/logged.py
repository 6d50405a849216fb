"""From a local client's scores to logged answers, and back to scores in the monitor."""

from itertools import repeat
from operator import attrgetter
from typing import Any

import numpy as np

from cautious_monitor.arrays import Bools
from cautious_monitor.records.logged_answers import (
    ANSWER_STRUCT,
    FORMAT,
    SCORE_NAMES,
    LoggedAnswers,
    are_of_others,
)
from cautious_monitor.scoring.scores import Scores, with_columns

_logged_columns = attrgetter(*SCORE_NAMES)


def pack_answers(scores: Scores, answers: Scores, version: str) -> list[bytes]:
    """`scores` are the bundle's own."""
    columns = map(np.ndarray.tolist, (*_logged_columns(answers), scores.ood_probability))
    return list(map(ANSWER_STRUCT.pack, repeat(FORMAT), repeat(version.encode()), *columns))


def as_logged(
    logged: LoggedAnswers, scores: Scores, answers: Scores, version: str
) -> tuple[Scores, Scores]:
    """The scores and answers of this version, with each logged answer in place of its own.

    Another version's record also takes its scores from the log, since they are to be compared with
    that bundle's reference.
    """
    given: dict[str, Any] = {name: logged[name] for name in SCORE_NAMES}
    given["bundle_version"] = logged["bundle_version"].astype(str)
    own = given | {"ood_probability": logged["own_ood_probability"]}
    return (
        _overlaid(scores, own, are_of_others(logged, version)),
        _overlaid(answers, given, logged["format"] > 0),
    )


def _overlaid(scores: Scores, values: dict[str, Any], rows: Bools) -> Scores:
    columns = {name: getattr(scores, name).copy() for name in values}
    for name, column in columns.items():
        column[rows] = values[name][rows]
    return with_columns(scores, **columns)
