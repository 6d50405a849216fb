import pickle
import tomllib

import pytest

from cautious_monitor.config import (
    DriftSettings,
    ModelSettings,
    Settings,
    load_settings,
    settings_from,
)
from cautious_monitor.errors import InputError


def loaded(tmp_path, text, **flags):
    (file := tmp_path / "monitor.toml").write_text(text)
    return load_settings(file, **flags)


def test_flags_win_over_the_environment_and_that_over_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("CAUTIOUS_MONITOR_PORT", "2")
    monkeypatch.setenv("CAUTIOUS_MONITOR_DRIFT__OOD_TOLERANCE", "0.2")
    text = "port = 1\n[drift]\nood_tolerance = 0.1\nhold_seconds = 5"
    settings = loaded(tmp_path, text, port=None)
    assert (settings.port, settings.drift.ood_tolerance, settings.drift.hold_seconds) == (2, 0.2, 5)
    assert loaded(tmp_path, text, port=3).port == 3


def test_a_model_inherits_what_it_does_not_set(tmp_path):
    settings = loaded(tmp_path, "[scorers]\nmin = 2\n[models.Big.scorers]\nmax = 9")
    assert (settings.of_model("Big").scorers.min, settings.of_model("Big").scorers.max) == (2, 9)
    assert settings.of_model("other").scorers.max is None


def test_an_actors_copy_holds_no_secret(tmp_path):
    text = "token = 'hunter2'\nkafka.client.sasl.password = 'hunter2'\n[refit]\nmin_labels = 50\n"
    text += "export_webhook = 'http://localhost/hunter2'\nexport_command = ['send', 'hunter2']"
    own = loaded(tmp_path, text).of_model("m")
    assert b"hunter2" not in (sent := pickle.dumps(own))
    assert (pickle.loads(sent).refit.min_labels, own.refit.export_command[0]) == (50, "send")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[drift]\ntolerence = 1", "setting drift.tolerence: no such setting"),
        ("[windows]\nlengths = ['5 min']", "windows.lengths: '5 min' is no length of time"),
        ("[scorers]\nmin = 3\nmax = 2", "scorers.max is below scorers.min"),
        (
            "[events.fields]\nembeding = 'x'",
            "setting events.fields.embeding: Input should be 'id', ",
        ),
        ("[topics]\npredictions = 'a'\nresults = 'a'", "the topic a is named twice"),
        ("port =", "is not valid TOML"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, text)
    with pytest.raises(InputError, match=message):
        settings_from(tmp_path / "monitor.toml")
    if "TOML" not in message:
        with pytest.raises(InputError, match=message):
            settings_from(tomllib.loads(text))


def test_settings_given_in_python_ignore_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("CAUTIOUS_MONITOR_DRIFT__HOLD_SECONDS", "1")
    monkeypatch.setenv("CAUTIOUS_MONITOR_WINDOWS", "not JSON")
    (file := tmp_path / "monitor.toml").write_text("[drift]\nood_tolerance = 0.1", "utf-8-sig")
    drift = DriftSettings(ood_tolerance=0.1)
    expected = Settings(drift=drift)
    sources = {"drift": {"ood_tolerance": 0.1}}, file, str(file), ModelSettings(drift=drift)
    for source in *sources, expected:
        assert settings_from(source) == expected
    assert settings_from(None) == Settings()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([("port", 1)], "settings: expected a dict or the path of a TOML file, got list"),
        (0, "got int"),
        ("no-such.toml", "cannot read no-such.toml: No such file"),
        ({"drift": 1}, "setting drift: Input should be a valid dictionary"),
    ],
)
def test_what_is_no_source_of_settings(source, message):
    with pytest.raises(InputError, match=message):
        settings_from(source)
