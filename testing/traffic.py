"""A thread that keeps sending labelled synthetic records to one model of a real server."""

import itertools
import threading
import time

import numpy as np
import pyarrow as pa

from testing.synthetic import task_table

_SEEDS = itertools.count(1000)


def batch(count, ood_share=0.0, segments=("web", "kiosk")):
    """The OoD records all come from the last segment."""
    junk = round(count * ood_share)
    parts = [(count - junk, False), (junk, True)]
    rows = pa.concat_tables(task_table(n, next(_SEEDS), ood) for n, ood in parts if n)
    names = [*np.resize(segments, count - junk).tolist(), *[segments[-1]] * junk]
    return rows.append_column("segment", [names])


def send(server, model, rows, labelled=True):
    server.results(model, "predictions", rows)
    if labelled:
        server.results(model, "labels", rows.select(["id", "label"]))


class Traffic(threading.Thread):
    """Use it in a `with` block. Change `ood_share` at any time."""

    def __init__(self, server, model, records=100, pause=0.25, **options):
        super().__init__(daemon=True)
        self.ood_share = 0.0
        self.first_ood = None
        self._send = lambda share: send(server, model, batch(records, share, **options))
        self._pause = pause
        self._stopping = threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self.join()

    def run(self):
        while not self._stopping.wait(self._pause):
            if (share := self.ood_share) and self.first_ood is None:
                self.first_ood = time.time()
            self._send(share)
