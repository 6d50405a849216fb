"""Detection and the time to score, beside pytorch-ood's Mahalanobis and kNN.

AUROC is of the holdout against each OoD file. On every pair pytorch-ood gets the best of its
settings, chosen on that same pair: Mahalanobis on raw or on unit-length embeddings, and kNN with
k = 1, 5 or 50, its default. Ours has its defaults. `fused` also reads the class scores, and
pytorch-ood's two detectors do not.

Timed, on one thread: our `bundle.score` of NumPy arrays, which checks them and returns f, g, h and
the p-value, against its `predict_features` of ready tensors, which returns the distance alone.
Both kNNs use k = 5. A figure is the median over alternating rounds of the median call, after one
round to warm up.
"""

from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks.peers.comparing import Comparison, parse_arguments
from benchmarks.peers.peer import running_peer
from benchmarks.tasks import evaluated
from benchmarks.timing import median_call_seconds, medians_in_turns
from cautious_monitor.scoring.directions import unit_length
from cautious_monitor.scoring.signals.neighbours import NEIGHBOUR

SPEED_TARGETS = {"mahalanobis": 10, "knn": 2}
THEIR_SETTINGS = {
    "mahalanobis": [(np.asarray, None), (unit_length, None)],
    "knn": [(np.asarray, k) for k in (1, 5, 50)],
}
BATCHES = (1, 1024)
RECORDS = 2048
ROUND_SECONDS = 0.1


def fit_peer(peer, task, prepare, k):
    embeddings = prepare(task.reference.inferences.embeddings)
    peer.call("fit", embeddings=embeddings, labels=task.reference.truth.labels, k=k)


def aurocs(task, scores_of):
    """One for each kind of OoD."""
    clean = scores_of(task.holdout)
    return [
        roc_auc_score([0] * len(clean) + [1] * len(ood), [*clean, *scores_of(ood)])
        for ood in task.ood.values()
    ]


def our_aurocs(task, bundle):
    return aurocs(task, lambda rows: evaluated(bundle, rows).scores.ood_score)


def their_aurocs(peer, task, prepare, k):
    fit_peer(peer, task, prepare, k)
    return aurocs(
        task, lambda rows: peer.call("scores", embeddings=prepare(rows.inferences.embeddings))
    )


def print_detection(peer, tasks, bundles):
    pairs = [f"{task.name} {kind}" for task in tasks for kind in task.ood]
    ours = {
        name: np.ravel([our_aurocs(task, bundles[task.name][name]) for task in tasks])
        for name in (*THEIR_SETTINGS, "fused")
    }
    theirs = {
        name: np.ravel(
            [np.max([their_aurocs(peer, task, *s) for s in settings], axis=0) for task in tasks]
        )
        for name, settings in THEIR_SETTINGS.items()
    }
    for name, their_figures in theirs.items():
        table = Comparison(f"AUROC: `fused` against its {name}", peer, ".4f", higher_is_better=True)
        for row in zip(pairs, ours["fused"], their_figures, strict=True):
            table.add(*row, target=1)
        table.add("Mean", ours["fused"].mean(), their_figures.mean(), target=1)
        table.add(f"Mean, with our `{name}`", ours[name].mean(), their_figures.mean())
        table.print()


def microseconds_a_record(peer, task, bundle, size, rounds):
    """Ours, and theirs."""
    rows = task.holdout.inferences.take(np.arange(RECORDS) % len(task.holdout))
    embeddings, probabilities = (
        matrix.reshape(RECORDS // size, size, -1)
        for matrix in (rows.embeddings, rows.probabilities)
    )
    batches = list(zip(embeddings, probabilities, strict=True))
    jobs = {
        "ours": partial(median_call_seconds, bundle.score, batches, ROUND_SECONDS),
        "theirs": partial(peer.call, "call_seconds", batches=embeddings, seconds=ROUND_SECONDS),
    }
    medians_in_turns(jobs, rounds=1)
    return [1e6 * seconds / size for seconds in medians_in_turns(jobs, rounds).values()]


def print_speed(peer, tasks, bundles, rounds):
    for name, target in SPEED_TARGETS.items():
        table = Comparison(f"µs a record: `{name}`", peer, ",.1f")
        for task in tasks:
            fit_peer(peer, task, np.asarray, NEIGHBOUR if name == "knn" else None)
            for size in BATCHES:
                times = microseconds_a_record(peer, task, bundles[task.name][name], size, rounds)
                classes = task.layout.expected.class_count
                table.add(f"{task.name} ({classes} classes), batch {size:,}", *times, target)
        table.print()


def main():
    options, tasks = parse_arguments(__doc__, rounds=7)
    with running_peer("pytorch_ood") as peer, threadpool_limits(1):
        bundles = {
            task.name: {name: task.fit(discriminator=name) for name in (*SPEED_TARGETS, "fused")}
            for task in tasks
        }
        print_detection(peer, tasks, bundles)
        print_speed(peer, tasks, bundles, options.rounds)


if __name__ == "__main__":
    main()
