"""Drift, alert, labels, refit and calm again, on real images through real Alertmanager."""

import pytest
from sklearn.metrics import roc_auc_score

import cautious_monitor
from testing import recount
from testing.alerting import Alerting
from testing.prerequisites import require_model, require_module, shared_data
from testing.refits import matrix
from testing.server import Server, eventually
from testing.shifted_images import FASHION_CLOTHES, shifted_task

pytestmark = pytest.mark.slow

MODEL, DRIFT = "clothes", "CautiousMonitorOodDrift"
TOKENS = {"token": "reads", "admin_token": "refits"}
ENV = {f"CAUTIOUS_MONITOR_{name.upper()}": value for name, value in TOKENS.items()}


def flagged(results):
    return sum(result["p_value"] < 0.05 for result in results) / len(results)


def ecaue(results, table):
    return recount.ecaue(results, recount.truths(results, table["label"].to_pylist()))


def auroc(inside, outside):
    return roc_auc_score([0] * len(inside) + [1] * len(outside), [*inside, *outside])


def test_a_benign_shift_is_learnt_and_the_alert_resolves(tmp_path):
    require_module("timm")
    require_model("timm/resnet18.a1_in1k")
    images = [shared_data(f"images/{name}.parquet") for name in ("fashion_mnist", "mnist")]
    task = shifted_task(*images, FASHION_CLOTHES, ["very blurred"], sizes=(1000, 2000, 1800, 500))
    live, fresh = task.shifted["very blurred"][:600], task.shifted["very blurred"][600:]

    def arrays(table):
        return matrix(table, "embedding"), matrix(table, "probabilities")

    first = cautious_monitor.fit(*arrays(task.reference), task.reference["label"].to_numpy())
    first.save(tmp_path / MODEL)
    with (
        Server(tmp_path / "serve", tmp_path / MODEL, env=ENV) as server,
        Alerting(tmp_path / "alerting", server.url, **TOKENS) as alerting,
    ):
        server.results(MODEL, "predictions", live)
        eventually(lambda: alerting.on_call.delivered(DRIFT, model=MODEL))
        eventually(lambda: server.status(MODEL)["refit"]["state"] == "waiting_for_labels")
        server.results(MODEL, "labels", live[:300])
        (event,) = eventually(lambda: server.status(MODEL)["refit"]["history"], seconds=120)
        assert event["decision"] == "promoted", event
        after = server.results(MODEL, "predictions", fresh)
        eventually(lambda: alerting.on_call.delivered(DRIFT, "resolved"))
        assert [server.metric("drift", MODEL, test=test) for test in ("ood", "shift")] == [0, 0]
        junk = server.results(MODEL, "predictions", task.far_ood)

    old = first.score(*arrays(fresh))
    old_ecaue = cautious_monitor.ecaue(
        old.confidence,
        old.ood_probability,
        old.prediction == fresh["label"].to_numpy(),
        [0] * len(old),
    )
    old_auroc = auroc(*(first.score(*arrays(t)).ood_score for t in (task.clean, task.far_ood)))
    new_auroc = auroc(*([result["ood_score"] for result in results] for results in (after, junk)))
    print(f"flagged {(old.p_value < 0.05).mean():.1%} to {flagged(after):.1%}; ", end="")
    print(f"ECauE {old_ecaue:.3f} to {ecaue(after, fresh):.3f}; ", end="")
    print(f"AUROC {old_auroc:.3f} to {new_auroc:.3f}")
    assert flagged(after) == pytest.approx(0.05, abs=0.03)
    assert ecaue(after, fresh) < old_ecaue
    assert new_auroc >= old_auroc - 0.02
