import pytest

from cautious_monitor.config import load_settings
from cautious_monitor.errors import InputError


def settings_from(tmp_path, text, **flags):
    (file := tmp_path / "monitor.toml").write_text(text)
    return load_settings(file, **flags)


def test_flags_win_over_the_environment_and_that_over_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("CAUTIOUS_MONITOR_PORT", "2")
    monkeypatch.setenv("CAUTIOUS_MONITOR_DRIFT__OOD_TOLERANCE", "0.2")
    text = "port = 1\n[drift]\nood_tolerance = 0.1\nhold_seconds = 5"
    settings = settings_from(tmp_path, text, port=None)
    assert (settings.port, settings.drift.ood_tolerance, settings.drift.hold_seconds) == (2, 0.2, 5)
    assert settings_from(tmp_path, text, port=3).port == 3


def test_a_model_inherits_what_it_does_not_set(tmp_path):
    settings = settings_from(tmp_path, "[scorers]\nmin = 2\n[models.Big.scorers]\nmax = 9")
    assert (settings.of_model("Big").scorers.min, settings.of_model("Big").scorers.max) == (2, 9)
    assert settings.of_model("other").scorers.max is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[drift]\ntolerence = 1", "setting drift.tolerence: no such setting"),
        ("[windows]\nlengths = ['5 min']", "windows.lengths: '5 min' is no length of time"),
        ("[scorers]\nmin = 3\nmax = 2", "scorers.max is below scorers.min"),
        ("port =", "is not valid TOML"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        settings_from(tmp_path, text)
