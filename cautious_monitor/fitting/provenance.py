"""Tells whether a file's embeddings came from a backbone, or from some other model."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cautious_monitor.arrays import Floats
from cautious_monitor.backbones import Backbone
from cautious_monitor.formats.files import read_rows
from cautious_monitor.records import Expected, validate_records
from cautious_monitor.records.column_map import ColumnMap
from cautious_monitor.records.fields import Role, fields_of
from cautious_monitor.records.rows import select_columns

_BATCH_ROWS = 256
_COMPARED_ROWS = 16
# What another precision or device may move an embedding by: a share of the distance between
# different records, or of its own length, whichever is more.
_OF_SPREAD, _OF_LENGTH = 0.2, 0.03


def embedded_by_another(path: Path, backbone: Backbone, columns: ColumnMap) -> bool:
    """Judged on the first rows with both a raw input and an embedding. False if there are none."""
    ready = Expected(scores_from="head")  # so that no class scores are asked for
    unembedded = replace(ready, raw_input=backbone.raw_input, embeds_all=True)
    for batch in read_rows(path, _BATCH_ROWS, columns):
        rows = select_columns(batch, lambda name: name in fields_of(Role.INPUT))
        sent, raw = (validate_records(rows, expected)[0] for expected in (ready, unembedded))
        _, in_sent, in_raw = np.intersect1d(sent.positions, raw.positions, return_indices=True)
        if len(in_raw) == 0:
            continue
        if sent.embeddings.shape[1] != backbone.dimension:
            return True
        assert raw.inputs is not None
        made, _ = backbone.embed(raw.inputs.take(in_raw[:_COMPARED_ROWS]))
        if len(made):
            return _differ(sent.embeddings[in_sent[made.rows]], made.embeddings)
    return False


def _differ(sent: Floats, made: Floats) -> bool:
    gap, spread, length = (
        np.median(np.linalg.norm(rows.astype(np.float64), axis=1))
        for rows in (sent - made, made - made.mean(axis=0), made)
    )
    return bool(gap > max(_OF_SPREAD * spread, _OF_LENGTH * length))
