"""The tables, and a monitor whose clock moves with its records."""

import pandas as pd

from cautious_monitor import Monitor, fit
from testing.tables import TableTask

LABELS = {"adult": "income", "bank": "conversion"}
SECONDS_PER_RECORD = 0.1


def read_task(folder, name, generator) -> TableTask:
    return TableTask.of(pd.read_parquet(folder / f"{name}.parquet"), LABELS[name], generator)


class Widened:
    """A task with more columns: copies of its own, each copy taken from other rows."""

    def __init__(self, task, columns, generator):
        self._columns, self._generator = columns, generator
        self.reference = self._widen(task.records(task.reference)["features"], None)
        self._live = task.records(task.live)
        probabilities = task.records(task.reference)["probabilities"]
        labels = task.reference[task.label]
        self.bundle = fit(features=self.reference, probabilities=probabilities, labels=labels)

    def fresh(self, count):
        """Live rows, drawn with replacement."""
        rows = self._generator.integers(len(self._live["features"]), size=count)
        features = self._widen(self._live["features"], rows)
        return {"features": features, "probabilities": self._live["probabilities"][rows]}

    def _widen(self, frame, rows):
        """Without `rows`, each copy is all of them in another order."""
        generator, parts = self._generator, [frame if rows is None else frame.iloc[rows]]
        while len(parts) * frame.shape[1] < self._columns:
            if rows is None:
                others = generator.permutation(len(frame))
            else:
                others = generator.integers(len(frame), size=len(rows))
            parts.append(frame.iloc[others].add_suffix(f"_{len(parts)}"))
        wide = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        return wide.iloc[:, : self._columns]


class Replay:
    """Ten records a second, with no labels."""

    def __init__(self, bundle, settings=None):
        self.records = 0
        self.monitor = Monitor(bundle, settings=settings, clock=self._now)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.monitor.close()

    def send(self, sent, batch):
        """Gives the status after each batch."""
        for start in range(0, len(sent["features"]), batch):
            part = {field: values[start : start + batch] for field, values in sent.items()}
            self.records += len(part["features"])
            self.monitor.score(**part)
            yield self.monitor.status()

    def _now(self):
        return 1.7e9 + SECONDS_PER_RECORD * self.records


def firing(status):
    return [name for name, test in status["drift"].items() if test["state"] == "firing"]
