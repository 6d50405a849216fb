"""Uvicorn's fast HTTP parser, with the limit on a request's head that it lacks."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 << 10


class BoundedHttp(HttpToolsProtocol):
    """Without it, a header that never ends fills the memory before any token is asked for."""

    _head_bytes: int | None = 0
    """Received since the last request ended; None while a body arrives."""

    def data_received(self, data: bytes) -> None:
        # The parser keeps an unfinished header to itself, so it is fed no more than there is room.
        while data and self._head_bytes is not None and not self.transport.is_closing():
            if (room := MAX_HEAD_BYTES - self._head_bytes) == 0:
                self.send_400_response(f"the URL and headers may hold {MAX_HEAD_BYTES} bytes")
                return
            part, data = data[:room], data[room:]
            self._head_bytes += len(part)
            super().data_received(part)
        if data and not self.transport.is_closing():
            super().data_received(data)

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()
