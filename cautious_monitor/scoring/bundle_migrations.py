"""Brings a bundle in an older format up to the current one, in memory, as it is loaded.

To change the format, edit `bundle_schema` and add one step to MIGRATIONS. That also raises the
current format version.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from cautious_monitor.scoring.bundle_files import Arrays, StoredBundle

Migration = Callable[[dict[str, Any], Arrays], None]
"""Edits the manifest's content and the dict of arrays. It may replace an array, but must not write
into one, and the bundle's answers must stay the same."""

MIGRATIONS: dict[int, Migration] = {}
"""The step from each format version to the next."""


def current_format() -> int:
    return max(MIGRATIONS, default=0) + 1


def migrate(stored: StoredBundle) -> StoredBundle:
    """The same bundle in the current format. `stored` is left as it was."""
    if stored.format_version == current_format():
        return stored
    content, arrays = deepcopy(stored.content), dict(stored.arrays)
    for format_version in range(stored.format_version, current_format()):
        MIGRATIONS[format_version](content, arrays)
    return StoredBundle(current_format(), content, arrays)
