from cautious_monitor.config.listing import settings_by_section
from tests.docs.reference import pages
from tests.interface.commands import commands


def test_the_generated_pages_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text() != text]
    assert not stale, "run python -m tests.docs.reference"


def test_every_option_and_setting_is_explained():
    options = (each for _, parameters in commands().values() for each in parameters)
    settings = (each for section in settings_by_section().values() for each in section)
    assert [each.names for each in options if not each.help] == []
    assert [each.name for each in settings if not each.meaning] == []
