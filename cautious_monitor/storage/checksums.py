"""A checksum on each stored value, since neither SQLite nor Arrow keeps one."""

import zlib

CHECKSUM_BYTES = 4


def checksum(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(CHECKSUM_BYTES, "big")


def seal(body: bytes) -> bytes:
    return body + checksum(body)


def unseal(sealed: object) -> memoryview | None:
    """None if it is damaged."""
    if not isinstance(sealed, bytes):
        return None
    body = memoryview(sealed)[:-CHECKSUM_BYTES]
    return body if checksum(body) == sealed[-CHECKSUM_BYTES:] else None
