"""The soak's clients: writers that keep a running recount of the replies, and a reader."""

import itertools
from collections import Counter, defaultdict, deque

import httpx
import pyarrow as pa

from benchmarks.soak.background import Background
from testing import chaos, recount
from testing.chaos import MODEL
from testing.refits import shifted_table
from testing.synthetic import DIMENSION, task_table

SHIFTED, OOD, BAD, LABELLED = 96, 4, 2, 80
THREADS = 2
# In batches and not in seconds, as retention is: a busy machine then cannot make a label too late.
LABEL_DELAY = 30


def batch(seed):
    """Records of known classes in a new place, a few OoD ones, and at the end two bad ones."""
    ood = task_table(OOD + BAD, seed, ood=True).to_pylist()
    ood[-2]["embedding"] = [0.0] * (DIMENSION + 1)
    ood[-1]["probabilities"] = [2.0, -1.0, 0.0]
    shifted = shifted_table(SHIFTED, seed)
    ood = pa.Table.from_pylist([row | {"id": f"ood-{row['id']}"} for row in ood], shifted.schema)
    table = pa.concat_tables([ood[:OOD], shifted, ood[OOD:]])
    return table.append_column("segment", [[f"region {seed % 4}"] * len(table)])


class Traffic(chaos.Load):
    """Most labels come late, some early and some twice. Some batches are JSON, and some repeat."""

    def __init__(self, server, pause):
        super().__init__(server, THREADS, pause=pause)
        self.counts, self._gaps, self._unlabelled = Counter(), defaultdict(float), deque()

    def __exit__(self, *failure):
        super().__exit__(*failure)
        while self._unlabelled and not any(failure):
            self._label(*self._unlabelled.popleft())

    @property
    def ecaue(self):
        return sum(map(abs, self._gaps.values())) / self.counts["labels"]

    def _round(self, seed):
        table, turn = batch(seed), seed % 10
        if turn == 0:
            self._insist("labels", labels_of(table))
        results = self._score(table.to_pylist() if turn == 1 else table)
        self._count(records=len(results), flagged=sum(r["p_value"] < 0.05 for r in results))
        if turn == 0:
            self._count_labels(table, results)
            return
        if turn == 2:
            self._insist("labels", labels_of(table).set_column(1, "label", [[0] * LABELLED]))
        elif turn == 3:
            self._send_junk()
        with self._lock:
            self._unlabelled.append((table, results))
            due = self._unlabelled.popleft() if len(self._unlabelled) > LABEL_DELAY else None
        if due:
            self._label(*due)
            if turn == 4:
                again = self._score(due[0])
                self._count(repeats=len(again), changed=answers(again) != answers(due[1]))

    def _score(self, rows):
        results = self._insist("predictions", rows)
        scored = [result for result in results if not result.get("error")]
        self._count(refused=len(results) - len(scored), bad=BAD)
        return scored

    def _label(self, table, results):
        self._insist("labels", labels_of(table))
        self._count_labels(table, results)

    def _send_junk(self):
        path, headers = f"/v1/models/{MODEL}/predictions", {"content-type": "application/json"}
        try:
            status = self.server.http.post(path, content=b'[{"id": ', headers=headers).status_code
        except httpx.TransportError:
            status = None
        if status != 400:
            self.failed_requests += 1

    def _count_labels(self, table, results):
        results = results[:LABELLED]
        truths = recount.truths(results, labels_of(table)["label"].to_pylist())
        with self._lock:
            recount.add_gaps(self._gaps, results, truths)
        self._count(labels=LABELLED)

    def _count(self, **counts):
        with self._lock:
            self.counts.update(counts)


def labels_of(table):
    return table[:LABELLED].select(["id", "label"])


def answers(results):
    return [(r["id"], r["cautious_confidence"], r["bundle_version"]) for r in results]


class Reads(Background):
    """Scrapes every second, and now and then asks what the status page and `export` do."""

    ROUTES = ("", "/history", "", "/unusual", "", "/review", "", "/export?min_ood_probability=0.5")

    def __init__(self, server):
        super().__init__()
        self.server = server
        self.answered, self.failed_requests = Counter(), 0

    def run(self):
        for route in itertools.cycle(self.ROUTES):
            for kind, path in [("scrapes", "/metrics")] * 2 + [
                ("other reads", f"/v1/models/{MODEL}{route}")
            ]:
                try:
                    self.server.http.get(path).raise_for_status()
                    self.answered[kind] += 1
                except httpx.HTTPError:
                    self.failed_requests += 1
                if self.stopping.wait(1):
                    return
