"""The files that are made from the metric catalog and the alert rules, and committed."""

import textwrap
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from cautious_monitor.metrics.catalog import CATALOG
from dashboards import health, model, overview

_ROOT = Path(__file__).parents[1]
_METRICS_PAGE = _ROOT / "docs" / "metrics.md"
_TABLE_HEAD = "| Metric | Type | Labels | Meaning |\n| --- | --- | --- | --- |\n"
_RULES = _ROOT / "deploy" / "prometheus" / "rules.yml"
_RULES_RESOURCE = _ROOT / "deploy" / "kubernetes" / "prometheus-rule.yaml"
_RULES_HEAD = """\
# Written by `python -m dashboards` from deploy/prometheus/rules.yml.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: cautious-monitor
spec:
"""


def generated() -> dict[Path, str]:
    encoder = JSONEncoder(sort_keys=True, indent=2, ensure_ascii=False)
    boards = {"overview": overview, "model": model, "health": health}
    return {
        _ROOT / "dashboards" / "json" / f"{name}.json": encoder.encode(board.build()) + "\n"
        for name, board in boards.items()
    } | {
        _METRICS_PAGE: _metrics_page(),
        _RULES_RESOURCE: _RULES_HEAD + textwrap.indent(_RULES.read_text(encoding="utf-8"), "  "),
    }


def _metrics_page() -> str:
    """The page ends with the table. What comes before it is written by hand."""
    prose = _METRICS_PAGE.read_text(encoding="utf-8").partition(_TABLE_HEAD)[0]
    rows = (
        f"| `{m.name}` | {m.kind} | {', '.join(f'`{label}`' for label in m.labels)} | {m.help} |\n"
        for m in CATALOG
    )
    return prose + _TABLE_HEAD + "".join(rows)
