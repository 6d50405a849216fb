"""docs/settings.md is made from the settings. To rewrite it: python -m tests.test_settings_page"""

import json
from pathlib import Path

from pydantic import BaseModel

from cautious_monitor.config import ModelSettings, Settings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
INTRODUCTION = """\
# Settings

`serve` takes its settings from flags, then from the environment, and then from the TOML file given
to `--config`. A variable is `CAUTIOUS_MONITOR_` and the setting's name in capitals, with two
underscores after a section: `CAUTIOUS_MONITOR_DRIFT__OOD_TOLERANCE=0.05`. A misspelt setting in the
file is refused by name.

```toml
port = 8080

[drift]
ood_tolerance = 0.05

[models.intent.scorers]    # for one model only
max = 8
```
"""


def table(section):
    rows = ["| Setting | Default | Meaning |", "| --- | --- | --- |"]
    for name, field in type(section).model_fields.items():
        if not isinstance(value := getattr(section, name), BaseModel):
            default = f"`{json.dumps(value, default=str)}`" if value not in (None, (), {}) else ""
            rows.append(f"| `{name}` | {default} | {field.description} |")
    return "\n".join(rows) + "\n"


def page():
    parts = [INTRODUCTION, "## The server\n", table(settings := Settings())]
    for name, section in settings:
        if isinstance(section, BaseModel):
            shared = "" if name in ModelSettings.model_fields else ", for all models together"
            parts += [f"## `[{name}]`{shared}\n", table(section)]
    return "\n".join(parts)


def test_the_page_is_current_and_explains_every_setting():
    assert PAGE.read_text() == page()
    assert "| None |" not in page()


if __name__ == "__main__":
    PAGE.write_text(page())
