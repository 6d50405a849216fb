"""Request bodies, counted against their model's queue as their bytes arrive and are decoded."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack
from functools import partial

import pyarrow as pa
from starlette.requests import ClientDisconnect

from cautious_monitor.errors import InputError, OverloadedError, TooLargeError
from cautious_monitor.formats.arrow_stream import decode_arrow
from cautious_monitor.formats.bodies import LEAST_PIECE_BYTES, decode_body
from cautious_monitor.formats.inflating import inflate
from cautious_monitor.formats.json_text import parsed_bytes
from cautious_monitor.formats.offloading import LARGE_BYTES, expanded, off_loop
from cautious_monitor.records import Rows
from cautious_monitor.records.compacting import compacted
from cautious_monitor.server.replies import TooSlowError
from cautious_monitor.serving.served_model import ServedModel

# What a request costs beside its body, so that the queue also bounds a flood of tiny ones.
_REQUEST_BYTES = 8192
# An upload has stalled if it has not grown by this share in this time. One that keeps an even
# pace, and so ends within the default deadline, never has.
_GROWTH = 1 / 128
_GROWTH_SECONDS = 2
_QUICKLY_INFLATED_BYTES = 1 << 20


class Upload:
    """One body. Its bytes count against the queue until `release`.

    `arriving` is shared by the model's uploads, and holds those that are still incomplete.
    """

    def __init__(self, model: ServedModel, arriving: set["Upload"], announced_bytes: int) -> None:
        self.pieces = [b""]
        self.is_compressed = False
        self._model = model
        self._limits = model.settings.limits
        self._arriving = arriving
        self._announced_bytes = announced_bytes
        self._size_bytes = 0
        self._hold = ExitStack()
        self._held_bytes = 0
        self._grown_to, self._grown_at = 0, time.monotonic()
        self._deadline = asyncio.timeout(self._limits.request_deadline_seconds)
        self._displaced_by: OverloadedError | None = None

    async def receive(self, chunks: AsyncIterator[bytes]) -> None:
        self._check_size(self._announced_bytes)
        self._arriving.add(self)
        try:
            async with self._deadline:
                async for chunk in chunks:
                    self._add(chunk)
        except TimeoutError:
            seconds = self._limits.request_deadline_seconds
            late = TooSlowError(f"the body did not arrive within {seconds:g} s")
            raise self._displaced_by or late from None
        except ClientDisconnect:
            raise InputError("the body did not arrive whole") from None
        finally:
            self._arriving.discard(self)

    @property
    def body(self) -> bytes:
        self.pieces = [b"".join(self.pieces)]
        return self.pieces[0]

    async def inflate(self) -> None:
        body = await expanded(
            partial(inflate, self.body), _QUICKLY_INFLATED_BYTES, self._limits.max_body_bytes
        )
        self.pieces, self.is_compressed = [body], False
        self._count_as(len(self.body))

    async def as_arrow(self) -> pa.Table:
        table = await expanded(
            partial(decode_arrow, self.body, self._limits),
            LARGE_BYTES + len(self.body),  # what is not compressed is not even copied
            self._limits.max_body_bytes,
        )
        self._give_up_body_for(table.get_total_buffer_size())
        return table

    async def as_json(self, content_type: str, fields: Sequence[str]) -> Rows:
        """A large body becomes a table of these fields, since dicts take far more memory."""
        arguments = self.body, content_type, self._limits
        if (size := parsed_bytes(self.body)) <= LARGE_BYTES:
            self._give_up_body_for(size)
            return decode_body(*arguments)
        rows = await off_loop(decode_body, *arguments, partial(compacted, fields=fields))
        self._give_up_body_for(rows.get_total_buffer_size() if isinstance(rows, pa.Table) else 0)
        return rows

    def release(self) -> None:
        self.pieces = [b""]
        self._hold.close()

    def _add(self, chunk: bytes) -> None:
        if self._displaced_by:
            raise self._displaced_by
        if not chunk:
            return
        self._check_size(size := self._size_bytes + len(chunk))
        self._count_as(size)
        self._size_bytes = size
        if len(self.pieces[-1]) < LEAST_PIECE_BYTES:  # or a trickle would be mostly overhead
            self.pieces[-1] += chunk
        else:
            self.pieces.append(chunk)
        if size > self._grown_to * (1 + _GROWTH):
            self._grown_to, self._grown_at = size, time.monotonic()

    def _give_up_body_for(self, decoded_bytes: int) -> None:
        self.pieces = [b""]
        if decoded_bytes > self._held_bytes:
            self._count_as(decoded_bytes)

    def _count_as(self, size_bytes: int) -> None:
        """Raises if the queue is full, and no other upload gives way."""
        # Afresh and not by the difference, since an empty queue takes a body of any size.
        self._hold.close()
        self._held_bytes = size_bytes
        while True:
            try:
                return self._hold.enter_context(self._model.holding(size_bytes + _REQUEST_BYTES))
            except OverloadedError as error:
                if not (others := list(filter(self._goes_before, self._arriving))):
                    raise
                min(others, key=lambda other: other._grown_at)._give_way(error)

    def _goes_before(self, other: "Upload") -> bool:
        """A full queue makes room by ending an upload that has stalled, or is much larger."""
        if other is self or not other._held_bytes:
            return False
        is_larger = other._held_bytes > 2 * max(self._announced_bytes, self._held_bytes)
        return is_larger or time.monotonic() - other._grown_at > _GROWTH_SECONDS

    def _give_way(self, error: OverloadedError) -> None:
        self._displaced_by = OverloadedError(str(error))
        self._arriving.discard(self)
        self.release()
        if not self._deadline.expired():
            self._deadline.reschedule(0)

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > (limit := self._limits.max_body_bytes):
            raise TooLargeError(f"the body is too large: limits.max_body_bytes is {limit}")
