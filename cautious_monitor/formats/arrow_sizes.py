"""What an Arrow IPC stream will take in memory, read from its headers before it is loaded.

PyArrow allocates whatever a header claims, and does not show the headers. They are FlatBuffers,
laid out in the format's Message.fbs and Schema.fbs.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

# The places of fields in their tables.
_MESSAGE_HEADER, _MESSAGE_METADATA = 2, 4
_SCHEMA_FIELDS, _SCHEMA_METADATA = 1, 2
_FIELD_NAME, _FIELD_TYPE_KIND, _FIELD_TYPE, _FIELD_CHILDREN, _FIELD_METADATA = 0, 2, 3, 5, 6
_DICTIONARY_DATA, _DICTIONARY_IS_DELTA = 1, 2
_BATCH_LENGTH, _BATCH_NODES, _BATCH_BUFFERS, _BATCH_COMPRESSION = range(4)
_TIMESTAMP_KIND, _TIMESTAMP_ZONE = 10, 1
# The memory that a message, and an array or buffer in it, takes even when it is empty.
_MESSAGE_BYTES = 2048
_PART_BYTES = 256


@dataclass(frozen=True)
class _Table:
    data: bytes
    start: int

    def place(self, field: int) -> int:
        """Where the field lies, or 0 if it is left out."""
        index = self.start - self._read("<i", self.start)
        slot = 4 + 2 * field
        offset = self._read("<H", index + slot) if slot < self._read("<H", index) else 0
        return offset and self.start + offset

    def number(self, field: int, layout: str) -> int:
        return self._read(layout, place) if (place := self.place(field)) else 0

    def table(self, field: int) -> "_Table":
        return self._pointed_to(self.place(field))

    def length(self, field: int) -> int:
        """The length of a field that is a string or a vector."""
        return self._read("<I", self.table(field).start) if self.place(field) else 0

    def items(self, field: int, item_bytes: int) -> range:
        """Where a vector's items lie."""
        first = self.table(field).start + 4
        return range(first, first + item_bytes * self.length(field), item_bytes)

    def tables(self, field: int) -> Iterator["_Table"]:
        return map(self._pointed_to, self.items(field, 4))

    def _pointed_to(self, place: int) -> "_Table":
        return _Table(self.data, place + self._read("<I", place))

    def _read(self, layout: str, place: int) -> int:
        return int(struct.unpack_from(layout, self.data, place)[0])


def claimed_sizes(body: bytes) -> Iterator[tuple[int, int]]:
    """Yields the (bytes, records) that each part of the stream claims, for the caller to add up.

    The caller can so stop at its limit, however many parts follow. Raises ValueError if the stream
    is malformed.
    """
    dictionary_bytes = 0
    try:
        for message in pa.ipc.MessageReader.open_stream(body):
            metadata = message.metadata.to_pybytes()
            root = _Table(metadata, int.from_bytes(metadata[:4], "little"))
            header, contents = root.table(_MESSAGE_HEADER), memoryview(message.body or b"")
            yield _MESSAGE_BYTES, 0
            yield from ((size, 0) for size in _metadata_sizes(root, _MESSAGE_METADATA))
            if message.type == "schema":
                yield from ((size, 0) for size in _schema_sizes(header))
            elif b"ARROW:experimental_compression" in metadata:
                raise ValueError("it is compressed as before Arrow 1.0")
            elif message.type == "record batch":
                yield 0, abs(header.number(_BATCH_LENGTH, "<q"))
                yield from ((size, 0) for size in _batch_sizes(header, contents))
            elif message.type == "dictionary":
                if header.number(_DICTIONARY_IS_DELTA, "<B"):  # adding to it copies all of it
                    yield dictionary_bytes, 0
                for size in _batch_sizes(header.table(_DICTIONARY_DATA), contents):
                    dictionary_bytes += size
                    yield size, 0
    except (struct.error, OverflowError):
        raise ValueError("a header points outside its message") from None


def _batch_sizes(batch: _Table, contents: memoryview) -> Iterator[int]:
    yield _PART_BYTES * (batch.length(_BATCH_NODES) + batch.length(_BATCH_BUFFERS))
    compressed = batch.place(_BATCH_COMPRESSION)
    for place in batch.items(_BATCH_BUFFERS, 16):
        start, size = struct.unpack_from("<QQ", batch.data, place)
        if compressed and size:  # a compressed buffer starts with its uncompressed size
            size = max(size, struct.unpack_from("<q", contents, start)[0])
        yield size


def _schema_sizes(schema: _Table) -> Iterator[int]:
    """Counts each field's name, since many may point to one long string that Arrow then copies."""
    yield from _metadata_sizes(schema, _SCHEMA_METADATA)
    levels = [schema.tables(_SCHEMA_FIELDS)]
    while levels:
        for field in levels.pop():
            yield 4 * _PART_BYTES + field.length(_FIELD_NAME)
            yield from _metadata_sizes(field, _FIELD_METADATA)
            if field.number(_FIELD_TYPE_KIND, "<B") == _TIMESTAMP_KIND:
                yield field.table(_FIELD_TYPE).length(_TIMESTAMP_ZONE)
            levels.append(field.tables(_FIELD_CHILDREN))


def _metadata_sizes(table: _Table, field: int) -> Iterator[int]:
    return (_PART_BYTES + pair.length(0) + pair.length(1) for pair in table.tables(field))
