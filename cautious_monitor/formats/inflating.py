"""Undoes gzip, without ever holding more than the limit."""

import zlib

from cautious_monitor.errors import InputError, TooLargeError

GZIP_MAGIC = b"\x1f\x8b"
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
# Each member costs a copy of what follows it.
_MAX_MEMBERS = 16


def inflate(body: bytes, max_bytes: int) -> bytes:
    parts, room = [], max_bytes
    for _ in range(_MAX_MEMBERS):
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            parts.append(inflater.decompress(body, room + 1))
        except zlib.error as error:
            raise InputError(f"the body is not valid gzip: {error}") from None
        if (room := room - len(parts[-1])) < 0:
            raise inflates_too_far(max_bytes)
        if not inflater.eof:
            raise InputError("the body is not valid gzip: it is cut off")
        if not (body := inflater.unused_data):
            return b"".join(parts)
    raise InputError(f"the body has more than {_MAX_MEMBERS} gzip members; compress it as one")


def inflates_too_far(max_bytes: int) -> TooLargeError:
    return TooLargeError(
        f"the body is too large once inflated: limits.max_body_bytes is {max_bytes}"
    )
