"""A `Monitor` with an error budget on made-up traffic, with a tally of what it decided."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from cautious_monitor import Monitor, fit
from testing.aggregation import Clock

BUDGET = 0.05
CLASSES, DIMENSION = 3, 24
_CENTRES = 2 * np.random.default_rng(0).normal(size=(CLASSES, DIMENSION))


def traffic(count, generator, ood=0.0, changed=0.0):
    """Calibrated scores, about 87% right. OoD records lie a little further out, and are -1."""
    predictions = generator.integers(CLASSES, size=count)
    confidences = 1 - 0.6 * generator.beta(0.4, 1.4, count)
    probabilities = np.repeat((1 - confidences)[:, None] / (CLASSES - 1), CLASSES, axis=1)
    probabilities[np.arange(count), predictions] = confidences
    is_ood = generator.random(count) < ood
    spreads = np.where(is_ood, 1.7, 1)[:, None]
    embeddings = _CENTRES[predictions] + spreads * generator.normal(size=(count, DIMENSION))
    wrong = (generator.random(count) > confidences) | (generator.random(count) < changed)
    labels = (predictions + wrong * generator.integers(1, CLASSES, count)) % CLASSES
    return embeddings, probabilities, np.where(is_ood, -1, labels)


@cache
def budgeted_bundle(max_error=BUDGET, seed=0, rows=3000, **settings):
    reference = traffic(rows, np.random.default_rng(seed))
    return fit(*reference, name="m", max_error=max_error, **settings)


@dataclass
class Sent:
    ids: np.ndarray
    labels: np.ndarray
    wrong: np.ndarray
    accepted: np.ndarray
    audit: np.ndarray
    audit_chance: np.ndarray

    @property
    def error(self):
        return self.wrong[self.accepted].mean()


_LABELLED = {
    "none": lambda sent: np.zeros(len(sent.ids), bool),
    "all": lambda sent: np.ones(len(sent.ids), bool),
    "audits": lambda sent: sent.audit,
    "reviews": lambda sent: ~sent.accepted,
    "both": lambda sent: sent.audit | ~sent.accepted,
}


class Budgeted:
    """Its clock stands still, so nothing here can owe its result to time passing."""

    def __init__(self, bundle=None, seed=1, **options):
        self.bundle, self._options = bundle or budgeted_bundle(), options
        self.clock, self._generator, self._count = Clock(), np.random.default_rng(seed), 0
        self._seed = seed
        self.monitor = Monitor(self.bundle, clock=self.clock, **options)

    def restart(self, bundle=None):
        self.monitor.close()
        self.monitor = Monitor(bundle or self.bundle, clock=self.clock, **self._options)

    def send(self, count, label="audits", batch=250, age=0, **kind):
        parts = [vars(self._send(batch, label, age, kind)) for _ in range(count // batch)]
        return Sent(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    def label(self, sent, which="all"):
        if (chosen := _LABELLED[which](sent)).any():
            self.monitor.label(sent.ids[chosen], sent.labels[chosen])

    @property
    def status(self):
        return self.monitor.status()

    @property
    def budget(self):
        return self.status["budget"]

    def _send(self, count, label, age, kind):
        embeddings, probabilities, labels = traffic(count, self._generator, **kind)
        ids = np.array([f"{self._seed}-{self._count + row}" for row in range(count)])
        self._count += count
        results = self.monitor.score(
            id=ids,
            embedding=embeddings,
            probabilities=probabilities,
            timestamp=self.clock.now - age,
        )
        sent = Sent(
            ids,
            labels,
            labels != probabilities.argmax(axis=1),
            np.array([result.action == "accept" for result in results]),
            np.array([bool(result.audit) for result in results]),
            np.array([result.audit_chance or 0 for result in results]),
        )
        self.label(sent, label)
        return sent
