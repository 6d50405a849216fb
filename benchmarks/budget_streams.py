"""Streams of records for the error budget's benchmarks, and a monitor that is sent them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.adult import Rows, build_adult
from benchmarks.tasks import read_tasks
from cautious_monitor import Bundle, Monitor, fit
from cautious_monitor.arrays import Bools, Columnar, Floats, Ints
from cautious_monitor.fitting.dataset import Dataset
from testing.aggregation import Clock

BATCH_RECORDS = 100
RECORDS_PER_SECOND = 10


@dataclass(frozen=True)
class Records(Columnar):
    embeddings: Floats
    probabilities: Floats
    predictions: Ints
    labels: Ints
    """-1 for an OoD record."""

    @classmethod
    def of_task(cls, rows: Dataset) -> "Records":
        inferences, labels = rows.inferences, np.where(rows.truth.ood, -1, rows.truth.labels)
        return cls(inferences.embeddings, inferences.probabilities, inferences.predictions, labels)

    @classmethod
    def of_adult(cls, rows: Rows) -> "Records":
        return cls(rows.embeddings, rows.probabilities, rows.predictions, rows.labels)

    @property
    def wrong(self) -> Bools:
        return self.predictions != self.labels

    def drawn(self, count, generator) -> "Records":
        """None repeats until all have come."""
        return self.take(np.resize(generator.permutation(len(self)), count))

    def chances_right(self, bundle: Bundle) -> Floats:
        scores = bundle.score(self.embeddings, self.probabilities, predictions=self.predictions)
        return scores.confidence * (1 - scores.ood_probability)


@dataclass(frozen=True)
class Split:
    """One data set, divided afresh into a reference and the rows to come."""

    name: str
    seed: int
    reference: Records
    holdout: Records
    near_ood: Records

    def fit(self, **settings) -> Bundle:
        rows = self.reference
        return fit(
            rows.embeddings,
            rows.probabilities,
            rows.labels,
            predictions=rows.predictions,
            **settings,
        )

    def mixed(self, count, ood_share, generator) -> Records:
        ood = generator.binomial(count, ood_share)
        parts = self.holdout.drawn(count - ood, generator), self.near_ood.drawn(ood, generator)
        # Each part keeps its order, so that no row comes twice in a short span.
        places = np.argsort(np.concatenate([np.sort(generator.random(len(p))) for p in parts]))
        return Records.concatenate(parts).take(places)

    def with_changed_answers(self, count, share, generator) -> Records:
        rows, classes = self.holdout.drawn(count, generator), self.holdout.probabilities.shape[1]
        others = (rows.labels + generator.integers(1, classes, count)) % classes
        return replace(rows, labels=np.where(generator.random(count) < share, others, rows.labels))


def splits(data: Path, seeds: range) -> Iterator[Split]:
    """Adult has no OoD rows, so its own are made by shuffling each column separately."""
    for task in read_tasks(data / "tasks"):
        pool = Records.of_task(Dataset.concatenate([task.reference, task.holdout]))
        for seed in seeds:
            order = np.random.default_rng(seed).permutation(len(pool))
            reference, holdout = map(pool.take, np.split(order, [len(task.reference)]))
            yield Split(task.name, seed, reference, holdout, Records.of_task(task.ood["near"]))
    for seed in seeds:
        adult, generator = (
            build_adult(data / "tabular/adult.parquet", seed),
            np.random.default_rng(seed),
        )
        shuffled = adult.live.embeddings[:5000].copy()
        for column in np.unique(adult.columns):
            own = adult.columns == column
            shuffled[:, own] = generator.permutation(shuffled[:, own])
        ood = Rows(shuffled, adult.model.predict_proba(shuffled), np.full(len(shuffled), -1))
        yield Split("adult", seed, *map(Records.of_adult, (adult.reference, adult.live, ood)))


class Watched:
    """A `Monitor` on a simulated clock, with what it decided."""

    def __init__(self, bundle: Bundle, max_error: float, name: object) -> None:
        self._clock, self._name = Clock(), name
        self.monitor = Monitor(bundle, clock=self._clock)
        self.monitor.set_budget(max_error)
        self.accepted, self.audited = np.zeros(0, bool), np.zeros(0, bool)
        self.chances_right = np.zeros(0)
        """f(1 − g), with the g that was served."""

    def send(self, records: Records, label: str, batch_records=BATCH_RECORDS) -> Iterator[int]:
        """Labels are sent at once. After each batch, it gives how many there have been."""
        labels = 0
        for batch in records.split(len(records) // batch_records):
            self._clock.now += len(batch) / RECORDS_PER_SECOND
            ids = np.array([f"{self._name} {len(self.accepted) + i}" for i in range(len(batch))])
            results = self.monitor.score(
                id=ids,
                embedding=batch.embeddings,
                probabilities=batch.probabilities,
                prediction=batch.predictions,
            )
            audited = np.array([result.audit for result in results])
            self.audited = np.append(self.audited, audited)
            accepted = np.array([result.action == "accept" for result in results])
            self.accepted = np.append(self.accepted, accepted)
            chances = [result.confidence * (1 - result.ood_probability) for result in results]
            self.chances_right = np.append(self.chances_right, chances)
            chosen = {
                "none": np.zeros(len(batch), bool),
                "audits": audited,
                "audits and reviews": audited | ~accepted,
                "all": np.ones(len(batch), bool),
            }[label]
            if chosen.any():
                self.monitor.label(ids[chosen], batch.labels[chosen])
            yield (labels := labels + int(chosen.sum()))

    def send_all(self, records: Records, label: str) -> Bools:
        """Which of them it accepted."""
        for _ in self.send(records, label):
            pass
        return self.accepted[-len(records) :]

    @property
    def budget(self) -> dict:
        return self.monitor.status()["budget"]
