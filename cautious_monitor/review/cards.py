"""Records as a person is shown them."""

import base64
import io
from dataclasses import dataclass
from typing import Any

import orjson

from cautious_monitor.errors import InputError
from cautious_monitor.scoring.table.profile import TableProfile
from cautious_monitor.scoring.table.strange import strange_columns
from cautious_monitor.storage.entries import Entries
from cautious_monitor.storage.kept import Kept
from cautious_monitor.storage.reader import Reader

_THUMBNAIL_PIXELS = 96
_TEXT_CHARACTERS = 500
_COLUMNS = 30
_SHOWN = ("time", "prediction", "confidence", "ood_probability", "cautious_confidence", "ood_score")

Described = dict[str, Any]


@dataclass(frozen=True)
class Cards:
    reader: Reader
    class_names: tuple[str, ...]
    table: TableProfile | None

    def of(self, entries: Entries, selected: bool) -> list[Described]:
        kept = self.reader.with_payloads(entries, inputs=True)
        previews = dict(zip(kept.entries.rows.tolist(), self._previews(kept), strict=True))
        records = []
        for row, id, segment, packed in zip(
            entries.rows.tolist(), entries.ids, entries.segments, entries.packed_scores, strict=True
        ):
            record = {name: packed[name].item() for name in _SHOWN}
            if self.class_names:
                record["predicted_class"] = self.class_names[record["prediction"]]
            record |= {"selected": selected, **previews.get(row, {})}
            records.append({"id": id, "segment": segment, **record})
        return records

    def _previews(self, kept: Kept) -> list[Described]:
        if self.table is None or not len(kept):
            return list(map(_preview, kept.inputs))
        flagged = kept.entries.scores.ood_probability > 0
        return list(map(_cells, strange_columns(self.table, kept.embeddings, flagged), kept.inputs))


def _cells(strange: list[dict[str, str]], raw: dict[str, str] | None) -> Described:
    if raw is None:
        return {"strange_columns": strange}
    row = orjson.loads(raw["features"])
    names = list(dict.fromkeys([*(column["name"] for column in strange), *row]))[:_COLUMNS]
    return {"strange_columns": strange, "features": {name: row.get(name) for name in names}}


def _preview(raw: bytes | str | dict[str, Any] | None) -> Described:
    if isinstance(raw, dict):
        raw = raw["question"] and "\n".join(
            [raw["question"][-_TEXT_CHARACTERS // 2 :], *(raw["choices"] or ())]
        )
    if isinstance(raw, str):
        return {"text": raw[:_TEXT_CHARACTERS]}
    if raw is None:
        return {}
    from cautious_monitor.backbones.decoding import decode_image

    try:
        image = decode_image(raw)
    except InputError:  # it came beside an embedding, so nothing has looked at it before
        return {}
    image.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
    image.save(file := io.BytesIO(), "PNG")
    return {"thumbnail": f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"}
