"""Columnar record batches and their validation, shared by every source."""

from cautious_monitor.records.batch import Expected, RawInput, Records
from cautious_monitor.records.fields import FIELDS
from cautious_monitor.records.refusals import REASONS, Refusal
from cautious_monitor.records.rows import Rows, Unreadable
from cautious_monitor.records.truth import Labels, Truth, validate_labels
from cautious_monitor.records.validation import validate_records

__all__ = [
    "FIELDS",
    "REASONS",
    "Expected",
    "Labels",
    "RawInput",
    "Records",
    "Refusal",
    "Rows",
    "Truth",
    "Unreadable",
    "validate_labels",
    "validate_records",
]
