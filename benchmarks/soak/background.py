"""Work that goes on beside a `with` block."""

import threading


class Background(threading.Thread):
    """`run` must return soon after `stopping` is set."""

    def __init__(self):
        super().__init__(daemon=True)
        self.stopping = threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.join()
