"""NumPy archives: one array per field, one row per record. Nothing is ever unpickled."""

import io
import math
import shutil
import tempfile
import tokenize
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from cautious_monitor.errors import InputError
from cautious_monitor.formats.files.batching import BATCH_BYTES
from cautious_monitor.formats.files.fields import require_a_field
from cautious_monitor.formats.files.mapping import fields_by_place
from cautious_monitor.records.column_map import ColumnMap
from cautious_monitor.records.fields import VECTOR_FIELDS


class _Member:
    """One array of the archive, read from its first row to its last."""

    def __init__(
        self, archive: zipfile.ZipFile, name: str, field: str | None, closing: ExitStack
    ) -> None:
        self.field = field
        try:
            self._file = closing.enter_context(archive.open(f"{name}.npy"))
            is_first_version = npy.read_magic(self._file) == (1, 0)
            header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            self.shape, by_column, self._dtype = header(self._file)
        except (RuntimeError, SyntaxError, TypeError, tokenize.TokenError) as error:
            raise ValueError(error) from error  # a password, or a mangled header
        if self._dtype.hasobject:
            raise InputError(
                f"{name!r} is pickled, which is not safe to load; "
                "save it with .astype(str) or .astype(float)"
            )
        self.row_bytes = math.prod(self.shape[1:]) * self._dtype.itemsize
        stored_bytes = archive.getinfo(f"{name}.npy").file_size
        if not self.shape or not self.row_bytes:
            raise InputError(f"{name!r} has shape {self.shape}, expected a row for each record")
        if min(self.shape) < 0 or self.shape[0] * self.row_bytes > stored_bytes:
            raise ValueError(f"{name!r} is cut off")
        self._mapped: np.ndarray | None = None
        if by_column and self.shape[0]:  # as a data frame's values are; rows then lie far apart
            copy = closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(self._file, copy)
            copy.flush()
            self._mapped = np.memmap(copy, self._dtype, "r", shape=self.shape, order="F")

    def next_rows(self, count: int) -> np.ndarray:
        if self._mapped is None:
            values = np.frombuffer(self._file.read(count * self.row_bytes), self._dtype)
            rows = values.reshape(count, *self.shape[1:])
        else:
            rows, self._mapped = self._mapped[:count], self._mapped[count:]
        return np.ascontiguousarray(rows, self._dtype.newbyteorder("="))


def read(path: Path, batch_rows: int, columns: ColumnMap) -> Iterator[pa.Table]:
    with ExitStack() as closing:
        members, total = _open(path, columns, closing)
        row_bytes = sum(member.row_bytes for member in members.values())
        step = max(1, min(batch_rows, BATCH_BYTES // row_bytes))
        for start in range(0, total, step):
            size = min(step, total - start)
            yield pa.table(
                {
                    name: _column(name, each.field, each.next_rows(size))
                    for name, each in members.items()
                }
            )


def count(path: Path, columns: ColumnMap) -> int:
    with ExitStack() as closing:
        return _open(path, columns, closing)[1]


def names(path: Path) -> tuple[str, ...]:
    with zipfile.ZipFile(path) as archive:
        return tuple(name[:-4] for name in archive.namelist() if name.endswith(".npy"))


def _open(path: Path, columns: ColumnMap, closing: ExitStack) -> tuple[dict[str, _Member], int]:
    """The arrays that hold record fields, and their length. Others may have any shape."""
    archive = closing.enter_context(zipfile.ZipFile(path))
    held = names(path)
    fields = {held[at]: field for at, field in sorted(fields_by_place(held, columns).items())}
    if not (wanted := list(fields)):
        require_a_field(held)
        raise InputError("has none of the mapped arrays")
    members = {name: _Member(archive, name, fields[name], closing) for name in wanted}
    lengths = {name: member.shape[0] for name, member in members.items()}
    total = lengths[wanted[0]]
    for name, length in lengths.items():
        if length != total:
            raise InputError(f"{wanted[0]!r} has {total} rows, but {name!r} has {length}")
    return members, total


def _column(name: str, field: str | None, rows: np.ndarray) -> pa.Array:
    if field == "image" and rows.ndim > 2:
        return _encoded_images(name, rows)
    widths = [width for width in rows.shape[1:] if width != 1]
    if len(widths) > 1:
        raise InputError(f"each row of {name!r} has shape {rows.shape[1:]}, expected one dimension")
    if rows.dtype.kind == "U":
        if rows.view(np.uint32).max() > 0x10FFFF:
            raise ValueError(f"{name!r} is not text")
        flat = rows.ravel()
        values = pa.array(flat.tolist(), pa.string(), mask=flat == "")
    elif rows.dtype.kind == "S":
        values = pa.array(rows.ravel().tolist(), pa.binary())
    else:
        # NaN is NumPy's only missing value. Inside a vector it is kept, so that it is refused.
        values = pa.array(rows.ravel(), from_pandas=not widths and field not in VECTOR_FIELDS)
    is_list = widths or (rows.ndim > 1 and field in VECTOR_FIELDS)
    return pa.FixedSizeListArray.from_arrays(values, math.prod(widths)) if is_list else values


def _encoded_images(name: str, pixels: np.ndarray) -> pa.Array:
    from PIL import Image

    if pixels.shape[3:] == (1,):
        pixels = pixels[..., 0]
    if pixels.dtype != np.uint8 or pixels.shape[3:] not in ((), (3,), (4,)):
        raise InputError(
            f"each row of {name!r} is {pixels.dtype} of shape {pixels.shape[1:]}, "
            "expected uint8 of shape (height, width) or (height, width, 3)"
        )
    files = [io.BytesIO() for _ in pixels]
    for image, file in zip(pixels, files, strict=True):
        Image.fromarray(image).save(file, "PNG", compress_level=1)
    return pa.array([file.getvalue() for file in files], pa.large_binary())
