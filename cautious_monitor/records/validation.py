"""The one function that turns decoded rows into usable records and refusals."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cautious_monitor.arrays import Bools, Floats, Ints, finite_rows
from cautious_monitor.records.batch import Expected, RawInput, Records
from cautious_monitor.records.columns import Columns, is_present
from cautious_monitor.records.features.encoder import Encoder
from cautious_monitor.records.logged_answers import (
    LOGGED_ANSWER,
    are_of_others,
    read_logged_answers,
)
from cautious_monitor.records.names import NO_CLASS, fill_ids, read_names
from cautious_monitor.records.outputs import read_outputs
from cautious_monitor.records.refusals import Faults, Refusal
from cautious_monitor.records.rows import Rows
from cautious_monitor.records.scores.matrix import MAX_CHOICES
from cautious_monitor.records.truth import read_truth

YEAR_3000 = 32_503_680_000


def validate_records(
    rows: Rows, expected: Expected, *, with_truth: bool = False, version: str | None = None
) -> tuple[Records, list[Refusal]]:
    """Every row ends in exactly one of the two results. A missing id is generated.

    Local clients' answers are read only if the `version` of the bundle that is to score is given.
    """
    columns = Columns(rows)
    ids = fill_ids(read_names(columns, "id"))
    inputs = _read_inputs(columns, expected.raw_input)
    if expected.encoder is None:
        (embeddings, has_embedding), words = _read_embeddings(columns, expected, inputs), None
    else:
        embeddings, words = _encode_features(columns, expected.encoder)
        has_embedding = np.ones(columns.count, bool)
    inputs = _complete_inputs(columns, expected, inputs, wanted=~has_embedding)
    source = expected.scores_from
    needs_output = (has_embedding & (source == "backbone")) | (source == "record")
    outputs = read_outputs(columns, expected, needs_output)
    columns.faults.where(
        needs_output & (outputs.predictions == NO_CLASS),
        "probabilities",
        "missing; send probabilities, logits, logprobs, or prediction with confidence",
    )
    if inputs is not None and expected.raw_input == "question":
        _check_choices(columns, inputs, np.where(needs_output, NO_CLASS, outputs.predictions))
    records = Records(
        positions=np.arange(columns.count),
        ids=ids,
        embeddings=embeddings,
        has_embedding=has_embedding,
        inputs=inputs,
        probabilities=outputs.probabilities,
        class_counts=outputs.class_counts,
        predictions=outputs.predictions,
        raw_confidences=outputs.raw_confidences,
        log_masses=outputs.log_masses,
        timestamps=_read_timestamps(columns),
        segments=read_names(columns, "segment"),
        truth=(
            read_truth(columns, expected.class_names, expected.class_count, expected.reading)[0]
            if with_truth
            else None
        ),
        words=words,
    )
    faults = columns.faults
    if version is not None and LOGGED_ANSWER in columns and isinstance(rows, pa.Table):
        records, faults = _with_logged_answers(records, faults, Columns(rows), expected, version)
    return records.take(faults.usable), faults.refusals()


def inputs_beside_embeddings(rows: Rows) -> pa.Array | None:
    """Texts, or else images, that no backbone needs. They serve reviews, and refuse no record."""
    columns = Columns(rows)
    found = (_read_inputs(columns, kind) for kind in ("text", "image"))
    return next((each for each in found if each is not None and each.null_count < len(each)), None)


def _with_logged_answers(
    records: Records, found: Faults, afresh: Columns, expected: Expected, version: str
) -> tuple[Records, Faults]:
    """Another bundle's answer was acted on, and so is kept even if this one refuses its inputs.

    A table row's codes would mean something else to that bundle, and are left out too.
    """
    for name in ("id", "segment"):  # these faults refuse any record
        read_names(afresh, name)
    _read_timestamps(afresh)
    answers = read_logged_answers(afresh, max(expected.class_count or 0, MAX_CHOICES))
    others, faults = are_of_others(answers, version), Faults(afresh.count)
    of_own = [refusal for refusal in found.refusals() if not others[refusal.position]]
    for refusal in of_own + afresh.faults.refusals():
        faults.add(refusal.position, refusal.reason, refusal.detail)
    is_no_class = ~others & (answers["prediction"] >= (expected.class_count or MAX_CHOICES))
    faults.where(is_no_class, "record", "its logged answer is none of the model's classes")
    inputless = others & ~(found.usable & records.has_embedding & (expected.encoder is None))
    if inputless.any():  # they are scored with the rest, to no effect
        records = replace(
            records,
            embeddings=np.where(inputless[:, None], 0, records.embeddings),
            has_embedding=records.has_embedding | inputless,
            probabilities=np.where(inputless[:, None], 0, records.probabilities),
            class_counts=np.where(inputless, 0, records.class_counts),
            predictions=np.where(inputless, 0, records.predictions),
            raw_confidences=np.where(inputless, 1, records.raw_confidences),
        )
    return replace(records, logged_answers=answers, inputless=inputless), faults


def _read_embeddings(
    columns: Columns, expected: Expected, inputs: pa.Array | None
) -> tuple[Floats, Bools]:
    dimension = expected.dimension
    if inputs is not None and expected.embeds_all:
        return np.zeros((columns.count, dimension or 0), np.float32), np.zeros(columns.count, bool)
    vectors = columns.vectors("embedding")
    lengths, present = vectors.lengths, vectors.present
    if dimension is None:
        dimension = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    fits = present & (lengths == dimension) & (lengths > 0)
    if inputs is not None:  # one of another length is the user's model's, and the backbone steps in
        present = present & (fits | ~is_present(inputs))
    columns.faults.where(
        present & ~fits,
        "embedding",
        lambda row: f"has {lengths[row]} values, expected {dimension or 'at least 1'}",
    )
    embeddings = vectors.dense(dimension, fits, np.float32)
    columns.faults.where(
        ~finite_rows(embeddings),
        "embedding",
        "holds NaN, infinity, null or a number too large for float32",
    )
    return embeddings, present


def _encode_features(columns: Columns, encoder: Encoder) -> tuple[Floats, pa.Array]:
    """A bad value is part of what is watched, so only a row with no known column is refused."""
    rows, such_as = encoder.rows_in(columns), f"such as {encoder.names[0]!r}"
    columns.faults.where(~rows.present, "features", f"missing; send the row's columns, {such_as}")

    def lacking(row: int) -> str:
        if count := rows.unnamed_values(row):
            return f"has {count} values without names, expected {len(encoder.given)} as at fit"
        return f"has none of the model's columns, {such_as}"

    columns.faults.where(~rows.having_any(encoder.name_set), "features", lacking)
    return encoder.encode(rows)


def _read_inputs(columns: Columns, kind: RawInput | None) -> pa.Array | None:
    if kind is None:
        return None
    return columns.binaries(kind) if kind == "image" else columns.texts(kind)


def _complete_inputs(
    columns: Columns, expected: Expected, inputs: pa.Array | None, wanted: Bools
) -> pa.Array | None:
    """Refuses the `wanted` rows that lack theirs, and joins questions to their choices."""
    kind = expected.raw_input
    if kind is None or inputs is None:
        columns.faults.where(wanted, "embedding", "missing, and there is no backbone to make one")
        return None
    remedy = ", which the backbone embeds" if expected.embeds_all else " or embedding"
    columns.faults.where(wanted & ~is_present(inputs), kind, f"missing; send {kind}{remedy}")
    if kind != "question":
        return inputs
    choices = columns.text_lists("choices")
    counts = pc.list_value_length(choices).fill_null(0).to_numpy()
    columns.faults.where(
        wanted & (counts < 2), "choices", lambda row: f"has {counts[row]}, expected at least 2"
    )
    has_gap = np.zeros(columns.count, bool)
    has_gap[np.repeat(np.arange(columns.count), counts)[~is_present(choices.flatten())]] = True
    columns.faults.where(wanted & has_gap, "choices", "holds null")
    return pa.StructArray.from_arrays([inputs, choices], ["question", "choices"])


def _check_choices(columns: Columns, questions: pa.Array, predictions: Ints) -> None:
    counts = pc.list_value_length(questions.field("choices")).fill_null(0).to_numpy()
    columns.faults.where(
        predictions >= counts,
        "prediction",
        lambda row: f"is {predictions[row]}, expected the index of one of {counts[row]} choices",
    )


def _read_timestamps(columns: Columns) -> Floats:
    if "timestamp" not in columns:
        return np.full(columns.count, np.nan)
    seconds, present = columns.seconds("timestamp")
    columns.faults.where(
        present & ~((seconds >= 0) & (seconds < YEAR_3000)),
        "timestamp",
        lambda row: f"is {seconds[row]:.0f}, expected seconds (not milliseconds) since 1970",
    )
    return seconds
