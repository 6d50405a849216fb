"""Raw rows under `journal.keep_inputs`: in the sample store, on cards and in exports."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cautious_monitor import Monitor
from cautious_monitor.review.export import Selection, export_records
from cautious_monitor.review.queue import review_queue
from cautious_monitor.storage.folder import ModelFolder
from tests.tables import ways


def journalled(state, batches, **journal):
    """The model's folder, after each of the batches of rows. The first is labelled."""
    with Monitor(ways.bundle(), state=state, settings={"journal": journal}) as monitor:
        for number, rows in enumerate(batches):
            ids = [f"{number}:{row}" for row in range(len(rows))]
            truth = {} if number else {"label": 1}
            monitor.score(id=ids, features=rows, probability=np.full(len(rows), 0.7), **truth)
    return ModelFolder(state / "models" / "m")


def exported(folder, path):
    export_records(folder, Selection(), "features", path, None, ways.bundle().expected)
    return pq.read_table(path)


def test_a_labelled_row_outlasts_its_payload(tmp_path):
    batches = [ways.sample(200, seed, odd_share=0)[0] for seed in range(8)]
    folder = journalled(tmp_path, batches, keep_inputs=True, max_payload_bytes=100_000)
    assert batches[0][0]["ticket"].encode() not in b"".join(
        path.read_bytes() for path in (folder.path / "payloads").iterdir()
    )
    assert exported(folder, tmp_path / "out.parquet")["features"][:200].to_pylist() == batches[0]


def test_a_column_is_exported_in_a_type_that_holds_all_its_values(tmp_path):
    first = {"age": 40, "hours": 2**60, "debt": 5, "job": "x" * 10_000, "confidence": True}
    second = {"age": "old", "hours": 1.5, "debt": None, "job": [[1]], "unknown": 1}
    folder = journalled(tmp_path, [[first], [second]], keep_inputs=True)
    features = exported(folder, tmp_path / "out.parquet")["features"]
    kept = {
        name: column.to_pylist()
        for name, column in zip(ways.ORDER, features.flatten(), strict=True)
        if column.type != pa.null()
    }
    assert kept == {
        "age": ["40", "old"],
        "hours": [2.0**60, 1.5],
        "debt": [5, None],
        "job": ["x" * 256, "(a list or an object)"],
        "confidence": [True, None],
    }


def test_the_review_queue_groups_rows_by_their_strange_column(tmp_path):
    clean = ways.sample(200, 1, odd_share=0)[0]
    changes = [{"hours": 5000}, {"job": ways.RARE}] * 100
    broken = [row | change for row, change in zip(clean, changes, strict=True)]
    folder = journalled(tmp_path, [clean[:1], broken], keep_inputs=True)
    bundle = ways.bundle()
    groups = review_queue(folder, bundle.version, (), (), bundle.profile.table)["groups"]
    assert sum(group["size"] for group in groups) == 200
    for group in groups:
        (kind,) = {int(id[2:]) % 2 for id in group["ids"]}
        card = group["examples"][0]
        assert changes[kind].items() <= card["features"].items()
        assert set(changes[kind]) <= {column["name"] for column in card["strange_columns"]}
