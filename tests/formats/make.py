"""Stores bundles, a state folder and their answers, from synthetic data, for a new format version.

    python -m tests.formats.make NAME

NAME is a folder in `released/`, or an absolute path for a trial.
A folder that a release has made is never made again: every later release must open it as it is.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import cautious_monitor
from testing.command import succeed
from testing.events import kserve, log, records
from testing.refits import shifted_table
from testing.server import eventually
from testing.synthetic import task, task_table
from tests.formats import fleet
from tests.formats.observing import (
    BACKBONE,
    MODEL,
    newer_server,
    observe_bundles,
    observe_state,
    two_classes,
)

_SETTINGS = {
    MODEL: {"classes": ["cat", "dog", "eel"]},
    "mahalanobis": {"discriminator": "mahalanobis", "calibrator": "isotonic", "alpha": 0.1},
    "knn": {"discriminator": "knn", "calibrator": "temperature"},
    "x2": {"discriminator": "x2"},
    "choices": {"multiple_choice": True, "ignorance": "chance"},
    "head": {"probabilities": None},
    "drift-only": {"labels": None, "drift_only": True},
}
# The history's sums by hour and day would otherwise take thousands of batches to appear.
_SERVE = """
import runpy
from cautious_monitor.history import writer
writer._MAX_PENDING_ROWS = 2
runpy.run_module("testing.local_serve", run_name="__main__")
"""


def make(stored, work):
    stored.mkdir()
    _fit_bundles(stored / "bundles", work)
    probes = records(3, seed=7) + records(1, seed=8, ood=True)
    (stored / "probes.json").write_text(json.dumps(probes) + "\n")
    server = newer_server(stored, work / "first")
    server.command = [sys.executable, "-c", _SERVE]
    with server:
        _use(server, probes)
        fleet.create(server)
    for lock in server.state.rglob("*.lock"):
        lock.unlink()
    shutil.make_archive(stored / "state", "xztar", server.folder, "state")
    answers = {"bundles": observe_bundles(stored, work), "state": observe_state(stored, work)}
    (stored / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")


def _fit_bundles(folder, work):
    reference = dict(zip(("embeddings", "probabilities", "labels"), task(200, 0), strict=True))
    for name, settings in (_SETTINGS | _other_references(**reference)).items():
        cautious_monitor.fit(**reference | settings).save(folder / name)
    rng = np.random.default_rng(0)
    lines = [
        f"{''.join(rng.choice(list(letters), 12))},{label}\n"
        for label, letters in (("early", "abcd"), ("late", "cdef")) * 60
    ]
    (texts := work / "reference.csv").write_text("".join(["text,label\n", *lines]))
    succeed("fit", texts, "--backbone", BACKBONE, "--out", folder / "backbone")


def _other_references(embeddings, probabilities, labels):
    hours, classes = np.arange(len(labels)), _SETTINGS[MODEL]["classes"]
    daily = 3 * np.sin(2 * np.pi * hours / 24)[:, None]
    logprobs = [
        dict(zip(classes, row, strict=True)) for row in np.log(0.9 * probabilities).tolist()
    ]
    return {
        "cycles": {"embeddings": embeddings + daily, "timestamps": 1.7e9 + 3600 * hours},
        "logprobs": {"probabilities": None, "logprobs": logprobs, "classes": classes},
        "threshold": {
            "probabilities": two_classes(probabilities),
            "labels": labels.clip(max=1),
            "threshold": 0.3,
        },
    }


def _use(server, probes):
    """Leaves something of every kind that is stored."""
    clean, junk = task_table(100, seed=1), task_table(20, seed=2, ood=True)
    server.results(
        MODEL, "predictions", clean.drop("label").append_column("segment", [["web"] * 100])
    )
    server.results(
        MODEL, "predictions", junk.drop("label").append_column("segment", [["kiosk"] * 20])
    )
    server.results(MODEL, "labels", clean[:60])
    server.results(MODEL, "labels", [{"id": "2-0", "ood": True, "selected": True}])
    server.results(MODEL, "labels", [{"id": "labelled early", "label": "dog"}])
    server.post(MODEL, "predictions", {"embedding": [1.0]})
    log(server, MODEL, kserve("request", "half", {"instances": [probes[1]["embedding"]]}))
    server.results(MODEL, "predictions", (shifted := shifted_table(300, seed=3)).drop("label"))
    server.results(MODEL, "labels", shifted)
    server.post(MODEL, "refit", None)
    eventually(lambda: server.status(MODEL)["refit"]["state"] == "promoted", 120)
    server.results(MODEL, "predictions", shifted_table(40, seed=4).drop("label"))
    server.results(MODEL, "predictions", task_table(1, seed=5, ood=True).drop("label"))


if __name__ == "__main__":
    (name,) = sys.argv[1:]
    with tempfile.TemporaryDirectory() as work:
        make(Path(__file__).parent / "released" / name, Path(work))
