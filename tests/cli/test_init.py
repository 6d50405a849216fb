import json
import re
import subprocess

import pytest

from cautious_monitor.config import Settings, load_settings
from cautious_monitor.config.listing import settings_by_section
from deploy.services import SHIPPED
from deploy.validate import documents
from testing.prerequisites import require_program
from tests.cli.file_commands import call, succeeded
from tests.dashboards.boards import BOARDS


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("init") / "new" / "folder"
    succeeded("init", folder)
    return folder


def test_the_boards_and_rules_are_the_shipped_ones(written):
    boards = {path.stem: json.loads(path.read_text()) for path in (written / "grafana").iterdir()}
    assert boards == BOARDS
    rules = "prometheus/rules.yml"
    assert (written / rules).read_text() == (SHIPPED / rules).read_text()


def test_prometheus_and_alertmanager_take_their_files_as_they_are(written):
    configs = written / "prometheus/prometheus.yml", written / "alertmanager/alertmanager.yml"
    subprocess.run([require_program("promtool"), "check", "config", configs[0]], check=True)
    subprocess.run([require_program("amtool"), "check-config", configs[1]], check=True)
    prometheus, alertmanager = documents(*configs)
    assert prometheus["scrape_configs"] == [
        {"job_name": "cautious-monitor", "static_configs": [{"targets": ["127.0.0.1:8000"]}]}
    ]
    assert alertmanager["receivers"][1]["webhook_configs"] == [
        {"url": "http://127.0.0.1:8000/v1/alertmanager", "send_resolved": False}
    ]


def test_the_config_file_changes_nothing_and_each_line_can_be_uncommented(written, tmp_path):
    text = (written / "monitor.toml").read_text()
    assert load_settings(written / "monitor.toml").model_dump() == Settings().model_dump()
    (file := tmp_path / "all.toml").write_text(re.sub(r"(?m)^#(?=\w)", "", text))
    given, defaults = load_settings(file), Settings()
    for section, settings in settings_by_section().items():
        ours, theirs = (getattr(each, section, each) for each in (given, defaults))
        for setting in (each for each in settings if each.name != "models"):
            assert setting.name in ours.model_fields_set
            if setting.default is not None:
                assert getattr(ours, setting.name) == getattr(theirs, setting.name)


def test_an_edited_file_is_replaced_only_by_force(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (config := tmp_path / "monitor.toml").write_text("port = 1")
    refused = call("init")
    assert refused.code == 2
    assert "would replace monitor.toml" in refused.err
    assert (list(tmp_path.iterdir()), config.read_text()) == ([config], "port = 1")
    succeeded("init", "--force")
    assert "#port = 8000" in config.read_text()
    succeeded("init")


def test_a_file_in_the_folders_place_is_named(tmp_path):
    (tmp_path / "taken").touch()
    refused = call("init", tmp_path / "taken")
    assert (refused.code, "cannot write" in refused.err) == (2, True)
