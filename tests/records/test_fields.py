"""What has to repeat the table of fields agrees with it."""

import inspect
import re
from pathlib import Path

from cautious_monitor import Client
from cautious_monitor.client.client import Fields
from cautious_monitor.records import FIELDS, REASONS
from cautious_monitor.records.fields import LABEL_FIELDS, PREDICTION_FIELDS, TRUTH_FIELDS


def test_the_clients_signatures_name_every_field():
    assert tuple(Fields.__annotations__) == (*PREDICTION_FIELDS, *TRUTH_FIELDS)
    assert tuple(inspect.signature(Client.label).parameters) == ("self", *LABEL_FIELDS)


def test_the_reference_names_every_field():
    page = (Path(__file__).parents[2] / "docs/reference/records.md").read_text("utf-8")
    first_cells = re.findall(r"^\|[^|]+", page.partition("## Results")[0], re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", "".join(first_cells))) == set(FIELDS)


def test_the_reasons_that_release_1_0_exports_remain():
    inputs = {"embedding", "image", "text", "question", "choices"}
    outputs = {"probabilities", "logits", "prediction", "confidence"}
    others = {"body", "record", "id", "timestamp", "segment", "scorer"}
    assert set(REASONS) >= inputs | outputs | others
