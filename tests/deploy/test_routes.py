"""Who gets each alert, by amtool: our route must change nothing for people."""

import subprocess

import pytest
import yaml

from deploy.services import SHIPPED
from deploy.validate import documents
from testing.prerequisites import require_program
from tests.deploy.test_rules import RULES

REFIT = "CautiousMonitorRefitOnDrift"
OURS, RESOURCE = documents(
    SHIPPED / "alertmanager" / "alertmanager.yml",
    SHIPPED / "kubernetes" / "alertmanager-config.yaml",
)
# They page through the root receiver, which any matching route hides.
THEIRS = {"receiver": "pager", "routes": [{"receiver": "chat", "matchers": ["severity=warning"]}]}


def as_the_operator_adds_it():
    """It goes before the user's routes, always continues, and matches its own namespace alone."""
    route = RESOURCE["spec"]["route"]
    matchers = [f'{m["name"]}{m["matchType"]}"{m["value"]}"' for m in route["matchers"]]
    return [{"receiver": "refit", "matchers": [*matchers, "namespace=ours"], "continue": True}]


def receivers(folder, config):
    (file := folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    command = [require_program("amtool"), "config", "routes", "test", f"--config.file={file}"]
    found = {}
    for name, rule in RULES.items():
        labels = f"alertname={name}", f"severity={rule['labels']['severity']}", "namespace=ours"
        found[name] = subprocess.check_output([*command, *labels], text=True).strip()
    return found


def test_people_get_every_alert_but_the_one_that_asks_for_a_refit(tmp_path):
    assert receivers(tmp_path, OURS) == dict.fromkeys(RULES, "on-call") | {REFIT: "refit"}


@pytest.mark.parametrize(
    "added",
    [[r for r in OURS["route"]["routes"] if r["receiver"] == "refit"], as_the_operator_adds_it()],
    ids=["pasted", "operator"],
)
def test_our_route_in_a_users_configuration_hides_none_of_their_receivers(tmp_path, added):
    config = {
        "route": THEIRS | {"routes": added + THEIRS["routes"]},
        "receivers": [{"name": name} for name in ("pager", "chat", "refit")],
    }
    expected = {
        name: "chat" if rule["labels"]["severity"] == "warning" else "pager"
        for name, rule in RULES.items()
    }
    assert receivers(tmp_path, config) == expected | {REFIT: "refit"}
