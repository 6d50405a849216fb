"""Fits what a table's g and its `features` test share."""

from cautious_monitor.fitting.dataset import Dataset
from cautious_monitor.fitting.layout import Layout
from cautious_monitor.scoring.folds import Folds
from cautious_monitor.scoring.table.profile import TableProfile
from cautious_monitor.scoring.table.surprise import FittedTable, TableModel


def fit_table(
    rows: Dataset, layout: Layout, folds: Folds
) -> tuple[FittedTable, TableProfile] | tuple[None, None]:
    """The profile is of the typical rows. There is neither unless the records are table rows."""
    if (encoder := layout.expected.encoder) is None:
        return None, None
    codes, typical = rows.inferences.embeddings, folds.typical
    shared = None if layout.group_rows is None else layout.group_rows > 1
    fitted = TableModel.fit(codes, encoder, folds, shared, layout.parents)
    held_out = fitted.held_out.take(typical)
    return fitted, TableProfile.of(
        encoder, fitted.model, codes[typical], held_out, layout.group_rows
    )
