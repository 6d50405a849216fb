"""Leaves out the fields that a record does not have, as every other source does."""

import logging
from collections.abc import Mapping
from typing import Any

from cautious_monitor.records.fields import PREDICTION_FIELDS, TRUTH_FIELDS

_KNOWN = frozenset((*PREDICTION_FIELDS, *TRUTH_FIELDS))
_MAX_NAMES = 100

_logger = logging.getLogger("cautious_monitor.client")


class UnknownFields:
    """Warns of each name once, as it may be a misspelling."""

    def __init__(self) -> None:
        self._warned: set[str] = set()

    def dropped_from(self, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        if _KNOWN.issuperset(fields):
            return fields
        if (new := fields.keys() - _KNOWN - self._warned) and len(self._warned) < _MAX_NAMES:
            self._warned |= new
            _logger.warning("ignoring %s: a record has no such field", ", ".join(sorted(new)))
        return {name: value for name, value in fields.items() if name in _KNOWN}
