"""A model of a rare class: Adult thinned to 5% positives, gradient boosting, a threshold of 0.2.

adult = build_adult(data / "tabular/adult.parquet", seed=0)
bundle = adult.fit()
broken = adult.with_null(adult.live, "occupation")
monitor.score(**broken.fields)
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from cautious_monitor import Bundle, fit
from cautious_monitor.arrays import Columnar, Floats, Ints

BASE_RATE = 0.05
THRESHOLD = 0.2
TRAINING_ROWS = 14_000
REFERENCE_ROWS = 5_000


@dataclass(frozen=True)
class Rows(Columnar):
    embeddings: Floats
    """The model's own input: standardised numbers, then one-hot categories."""
    probabilities: Floats
    labels: Ints

    @property
    def predictions(self) -> Ints:
        return (self.probabilities[:, 1] >= THRESHOLD).astype(np.int64)

    @property
    def fields(self) -> dict:
        """The records as the service sends them, with its decision."""
        return {
            "embedding": self.embeddings,
            "probabilities": self.probabilities,
            "prediction": self.predictions,
        }

    def resampled(self, count, generator, base_rate=BASE_RATE) -> "Rows":
        """Random rows, each positive with this chance. None repeats until its class runs out."""
        positive = generator.random(count) < base_rate
        chosen = np.empty(count, np.int64)
        for label, wanted in enumerate((~positive, positive)):
            pool = generator.permutation(np.flatnonzero(self.labels == label))
            chosen[wanted] = np.resize(pool, wanted.sum())
        return self.take(chosen)


@dataclass(frozen=True)
class Adult:
    model: HistGradientBoostingClassifier | Pipeline
    columns: np.ndarray
    """(d,) The name of the table's column behind each value of an embedding."""
    reference: Rows
    live: Rows
    """About 20,000 rows at the base rate."""
    spare: Rows
    """The live rows and the positives that thinning left out, to resample from."""

    def fit(self, **settings) -> Bundle:
        rows = self.reference
        return fit(
            rows.embeddings,
            rows.probabilities,
            rows.labels,
            predictions=rows.predictions,
            **settings,
        )

    def with_null(self, rows: Rows, column="occupation") -> Rows:
        """The rows with a column missing, scored again. A missing value is encoded as zeros."""
        embeddings = np.where(self.columns == column, np.float32(0), rows.embeddings)
        return Rows(embeddings, self.model.predict_proba(embeddings), rows.labels)


def build_adult(path: Path, seed: int, *, as_categories=False) -> Adult:
    """The model's training rows, the reference and the live rows are disjoint.

    With `as_categories` the trees split on categories, and so learn what a missing one means.
    """
    table = pq.read_table(path)
    labels = pc.equal(table["income"], ">50K").to_numpy().astype(np.int64)
    embeddings, columns = _encode(table.drop_columns("income"))

    generator = np.random.default_rng(seed)
    negatives, positives = np.flatnonzero(labels == 0), np.flatnonzero(labels == 1)
    kept_count = round(len(negatives) * BASE_RATE / (1 - BASE_RATE))
    kept, left_out = np.split(generator.permutation(positives), [kept_count])
    training, reference, live = np.split(
        generator.permutation(np.concatenate([negatives, kept])),
        [TRAINING_ROWS, TRAINING_ROWS + REFERENCE_ROWS],
    )
    model = HistGradientBoostingClassifier(random_state=seed)
    if as_categories:
        groups = [columns == name for name in dict.fromkeys(columns)]
        model.set_params(categorical_features=[group.sum() > 1 for group in groups])
        model = make_pipeline(FunctionTransformer(_codes, kw_args={"groups": groups}), model)
    model.fit(embeddings[training], labels[training])
    scored = Rows(embeddings, model.predict_proba(embeddings), labels)
    spare = np.concatenate([live, left_out])
    return Adult(model, columns, *map(scored.take, (reference, live, spare)))


def _codes(embeddings, groups):
    def code(part):
        return np.where(part.any(axis=1), part.argmax(axis=1), np.nan)

    parts = (embeddings[:, group] for group in groups)
    return np.column_stack([code(part) if part.shape[1] > 1 else part for part in parts])


def _encode(table: pa.Table) -> tuple[Floats, np.ndarray]:
    parts, names = [], []
    for name in table.column_names:
        column = table[name]
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            values = column.to_numpy()[:, None]
            parts.append(np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values)))
        else:
            encoded = column.cast(pa.string()).combine_chunks().dictionary_encode()
            codes = encoded.indices.fill_null(-1).to_numpy()
            parts.append(codes[:, None] == np.arange(len(encoded.dictionary)))
        names += [name] * parts[-1].shape[1]
    return np.hstack(parts).astype(np.float32), np.array(names)
