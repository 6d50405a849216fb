"""What a release says about stored bundles and a state folder, through its public interface."""

import json
import shutil
import tarfile

import pyarrow.parquet as pq

import cautious_monitor
from testing.command import succeed
from testing.events import kserve, log
from testing.server import Server, eventually
from tests.formats import fleet
from tests.formats.exports import exported

MODEL = "toy"
BACKBONE = "python:tests.formats.letters:Letters"
# Nothing ages in a century, so that the answers do not depend on the day.
CONFIG = """
windows.lengths = ["36500d"]
journal = { horizon_seconds = 3e9, label_wait_seconds = 3e9 }
events.wait_seconds = 3e9
refit.min_labels = 100
scorers.max = 1
"""
_RESULTS = (
    "prediction",
    "confidence",
    "ood_probability",
    "cautious_confidence",
    "p_value",
    "ood_score",
    "bundle_version",
)


def observe_bundles(stored, work):
    probes = json.loads((stored / "probes.json").read_text())
    embeddings, probabilities = (
        [p[name] for p in probes] for name in ("embedding", "probabilities")
    )
    seen = {}
    for folder in sorted((stored / "bundles").iterdir()):
        bundle = cautious_monitor.load(folder)
        if bundle.summary["backbone"]:
            results = _scored_texts(folder, work)
        else:
            given = None if bundle.summary["scores_from"] == "head" else probabilities
            if bundle.summary["threshold"]:
                given = two_classes(given)
            scores = bundle.score(embeddings, given)
            results = {name: getattr(scores, name).tolist() for name in _RESULTS}
        names = list(bundle.class_names)
        seen[folder.name] = {"summary": bundle.summary, "class_names": names, "results": results}
    return seen


def two_classes(probabilities):
    return [[row[0], 1 - row[0]] for row in probabilities]


def _scored_texts(folder, work):
    (texts := work / "texts.csv").write_text("id,text\n1,aabc abca\n2,defe dfed\n3,hhhh hg\n")
    succeed("score", folder, texts, "--allow-code", BACKBONE, "--out", work / "texts.parquet")
    return pq.read_table(work / "texts.parquet").to_pydict()


def observe_state(stored, work):
    """Serves a copy, reads it, and finishes what was left half done."""
    probes = json.loads((stored / "probes.json").read_text())
    if (stored / "state").is_dir():  # release 1.0's
        shutil.copytree(stored / "state", work / "state")
        with Server(work, stored / "bundles" / MODEL, config=CONFIG) as server:
            return _observe_model(server, probes)
    with tarfile.open(stored / "state.tar.xz") as packed:
        packed.extractall(work, filter="data")
    with newer_server(stored, work) as server:
        seen = _observe_model(server, probes) | {"fleet": fleet.observe(server)}
    return seen | {"status": fleet.timeless(seen["status"]), "archived": fleet.archived(work)}


def newer_server(stored, work):
    """Release 1.0's set goes through Ray, and so the others are spared its start."""
    config = CONFIG + fleet.config(work)
    return Server(work, stored / "bundles" / MODEL, config=config, backend="local")


def _observe_model(server, probes):
    route = f"/v1/models/{MODEL}"
    seen = {
        "status": server.status(MODEL),
        "history": server.http.get(f"{route}/history").json(),
        "unusual": server.http.get(f"{route}/unusual").json(),
        "export": exported(server, MODEL, segment="kiosk", min_ood_probability=0.5),
        "repeat": server.results(MODEL, "predictions", probes[0] | {"id": "1-0"}),
        "new": server.results(MODEL, "predictions", probes[0] | {"id": "labelled early"}),
        "labels": server.results(MODEL, "labels", _late_labels()),
    }
    log(server, MODEL, kserve("response", "half", {"predictions": [[0.2, 0.7, 0.1]]}))
    eventually(lambda: server.metric("pending_events", MODEL) == 0)
    seen["rollback"] = server.http.post(f"{route}/rollback").json()["bundle_version"]
    seen["rolled back"] = server.results(MODEL, "predictions", probes[0] | {"id": "last"})
    seen["counters"] = server.status(MODEL)["counters"]
    return seen


def _late_labels():
    return [{"id": id, "label": "cat"} for id in ("1-0", "1-99", "labelled early")]
