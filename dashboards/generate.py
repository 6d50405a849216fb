"""The files that are made from the metric catalog, and committed."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from cautious_monitor.metrics.catalog import CATALOG
from dashboards import health, model, overview

_ROOT = Path(__file__).parents[1]
_METRICS_PAGE = _ROOT / "docs" / "metrics.md"
_TABLE_HEAD = "| Metric | Type | Labels | Meaning |\n| --- | --- | --- | --- |\n"


def generated() -> dict[Path, str]:
    encoder = JSONEncoder(sort_keys=True, indent=2, ensure_ascii=False)
    boards = {"overview": overview, "model": model, "health": health}
    return {
        _ROOT / "dashboards" / "json" / f"{name}.json": encoder.encode(board.build()) + "\n"
        for name, board in boards.items()
    } | {_METRICS_PAGE: _metrics_page()}


def _metrics_page() -> str:
    """The page ends with the table. What comes before it is written by hand."""
    prose = _METRICS_PAGE.read_text(encoding="utf-8").partition(_TABLE_HEAD)[0]
    rows = (
        f"| `{m.name}` | {m.kind} | {', '.join(f'`{label}`' for label in m.labels)} | {m.help} |\n"
        for m in CATALOG
    )
    return prose + _TABLE_HEAD + "".join(rows)
