"""fit, serve, score, watch and alert, on real embeddings and on raw images."""

import base64

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from testing import recount
from testing.command import succeed
from testing.prerequisites import require_model, require_module, shared_data
from testing.server import Server
from testing.shifted_images import FASHION_CLOTHES

pytestmark = pytest.mark.slow


def watch(server, model, clean, ood):
    """Clean traffic is quiet, a 50/50 mix fires, and ECauE equals a recount."""
    quiet, rest = clean[: len(clean) * 4 // 5], clean[len(clean) * 4 // 5 :]
    mixed = pa.concat_tables([rest, ood[: len(rest)]])
    mixed = mixed.take(np.random.default_rng(0).permutation(len(mixed)))

    def send(table):
        batches = (table[start : start + 250] for start in range(0, len(table), 250))
        return [r for b in batches for r in server.results(model, "predictions", b.drop("label"))]

    assert server.metric("ood_fraction", model, window="5m") is None
    results = send(quiet)
    flagged = server.metric("flagged_fraction", model, window="5m")
    assert 0.03 <= flagged <= 0.07
    assert server.metric("drift", model, test="ood") == 0
    assert server.metric("drift", model, test="shift") == 0
    results += send(mixed)
    assert server.metric("drift", model, test="ood") == 1

    assert server.metric("ecaue", model, window="1h") is None
    labels = pa.concat_tables([quiet, mixed]).select(["id", "label"])
    assert [result["id"] for result in results] == labels["id"].to_pylist()
    server.results(model, "labels", labels)
    expected = recount.ecaue(results, recount.truths(results, labels["label"].to_pylist()))
    exported = server.metric("ecaue", model, window="1h")
    assert exported == pytest.approx(expected, abs=1e-9)
    print(f"{model}: {flagged:.2%} of {len(quiet)} flagged; ECauE {exported} against {expected}")


def test_ready_made_embeddings(tmp_path):
    task = shared_data("tasks/fashion")
    succeed("fit", task / "reference.parquet", "--out", tmp_path / "fashion")
    clean, ood = (pq.read_table(task / f"{name}.parquet") for name in ("holdout", "ood_near"))
    ood = ood.set_column(ood.column_names.index("label"), "label", ood["label"].fill_null(-1))
    with Server(tmp_path, tmp_path / "fashion") as server:
        watch(server, "fashion", clean, ood.cast(clean.schema))

        good = clean[:1].drop(["id", "label"]).to_pylist()[0]
        faults = [{"embedding": [1, 2]}, {}, {"probabilities": [-1, 2, 0, 0, 0, 0]}]
        results = server.results("fashion", "predictions", [good | fault for fault in faults])
        assert [result.get("error", "")[:13] for result in results] == [
            "embedding: ha",
            "",
            "probabilities",
        ]
        assert server.metric("rejected_records_total", "fashion", reason="embedding") == 1
        assert server.post("fashion", "predictions", [good | faults[0]]).status_code == 422
        unknown = server.post("fashon", "predictions", good)
        assert (unknown.status_code, unknown.json()["models"]) == (404, ["fashion"])


def test_raw_images_through_the_backbone(tmp_path):
    require_module("timm")
    require_model("timm/resnet18.a1_in1k")
    images = pq.read_table(shared_data("images/fashion_mnist.parquet")).drop("label_name")
    labels = pc.index_in(images["label"], pa.array(FASHION_CLOTHES)).fill_null(-1)
    images = images.set_column(images.column_names.index("label"), "label", labels)
    clothes, others = images.filter(pc.field("label") >= 0), images.filter(pc.field("label") < 0)
    pq.write_table(clothes[:2000], tmp_path / "reference.parquet")
    backbone = "--backbone", "timm:resnet18.a1_in1k", "--image-size", 64
    succeed("fit", tmp_path / "reference.parquet", "--out", tmp_path / "clothes", *backbone)
    with Server(tmp_path, tmp_path / "clothes", config="[scorers]\nmax = 1") as server:
        watch(server, "clothes", clothes[2000:4000], others)

        image = clothes["image"][0].as_py()
        files = [{"image": base64.b64encode(file).decode()} for file in (image[:60], image)]
        broken, whole = server.results("clothes", "predictions", files)
        assert broken["error"].startswith("image: ")
        assert 0 <= whole["cautious_confidence"] <= 1
        assert server.metric("rejected_records_total", "clothes", reason="image") == 1
