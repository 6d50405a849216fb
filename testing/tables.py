"""Tables with a real model behind them, and the ways in which their columns break.

task = TableTask.of(loans(12_000, generator), "repaid", generator)
bundle = task.fit()
rows = task.records(changed_units(task.fresh(1000, generator), "income"))
monitor.score(**rows)
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from threadpoolctl import threadpool_limits

from cautious_monitor import Bundle, fit

JOBS = ("clerk", "driver", "nurse", "teacher", "engineer", "farmer")
JOB_PAY = np.array([0, -0.1, 0.2, 0.2, 0.7, -0.3])


def loans(count, generator, old_share=0.15) -> pd.DataFrame:
    """Made-up applicants. The retired are older, work less and have no job."""
    retired = generator.random(count) < old_share
    job = generator.choice(len(JOBS), count, p=[0.3, 0.25, 0.15, 0.15, 0.1, 0.05])
    age = np.where(retired, generator.integers(62, 90, count), generator.integers(18, 66, count))
    hours = np.where(retired, generator.integers(1, 12, count), generator.normal(40, 7, count))
    income = np.exp(10.3 + JOB_PAY[job] - 0.6 * retired + generator.normal(0, 0.15, count))
    debt = np.where(generator.random(count) < 0.1, generator.lognormal(8, 0.5, count), 0)
    odds = 2 * (np.log(income) - 10.2) + 0.03 * (age - 45) + 0.04 * (hours - 35) - debt / 2000
    return pd.DataFrame(
        {
            "age": age,
            "hours": hours.round(),
            "income": income.round(2),
            "debt": debt.round(),
            "job": np.where(retired, "none", np.array(JOBS)[job]),
            "status": np.where(retired, "retired", "working"),
            "region": generator.choice(
                ["north", "south", "east", None], count, p=[0.4, 0.3, 0.24, 0.06]
            ),
            "owner": generator.random(count) < 0.6,
            "repaid": (generator.random(count) < 1 / (1 + np.exp(-2 * odds))).astype(int),
        }
    )


@dataclass(frozen=True)
class TableTask:
    model: Pipeline
    label: str
    reference: pd.DataFrame
    live: pd.DataFrame
    """The rows that neither the model nor the reference has."""

    @classmethod
    def of(cls, frame, label, generator, reference_rows=5000) -> "TableTask":
        """The model and the reference each take a third of the rows at most."""
        frame = frame.iloc[generator.permutation(len(frame))].reset_index(drop=True)
        frame[label] = pd.factorize(frame[label], sort=True)[0]
        third = len(frame) // 3
        end = third + min(third, reference_rows)
        words = make_column_selector(dtype_exclude="number")
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        model = make_pipeline(
            make_column_transformer((encoder, words), remainder="passthrough"),
            HistGradientBoostingClassifier(max_iter=40, random_state=0),
        )
        with threadpool_limits(1):  # on a busy machine, its threads wait for each other for minutes
            model.fit(frame[:third].drop(columns=label), frame[label][:third])
        return cls(model, label, frame[third:end], frame[end:])

    def fit(self, **settings) -> Bundle:
        sent = self.records(self.reference)
        return fit(**sent, labels=self.reference[self.label], **settings)

    def fresh(self, count, generator) -> pd.DataFrame:
        """Live rows. None repeats until they run out."""
        places = np.resize(generator.permutation(len(self.live)), count)
        return self.live.iloc[places].reset_index(drop=True)

    def records(self, frame, seen=None) -> dict:
        """What the service sends. `seen` is what the model read, if it cannot read `frame`."""
        features = frame.drop(columns=self.label)
        read = features if seen is None else seen.drop(columns=self.label)
        with threadpool_limits(1):
            return {"features": features, "probabilities": self.model.predict_proba(read)}


def changed_units(frame, column, factor=60):
    return frame.assign(**{column: frame[column] * factor})


def nulled(frame, column, generator, share=1.0):
    return frame.assign(**{column: frame[column].mask(generator.random(len(frame)) < share)})


def with_value(frame, column, value, generator, share=1.0):
    """A new category, or with all rows, a stuck column."""
    picked = generator.random(len(frame)) < share
    return frame.assign(**{column: frame[column].mask(picked, value)})


def renamed(frame, column, old, new):
    return frame.assign(**{column: frame[column].replace(old, new)})


def swapped(frame, first, second):
    return frame.assign(**{first: frame[second], second: frame[first]})


def shuffled(frame, column, generator):
    """As after a join on the wrong key."""
    return frame.assign(**{column: generator.permutation(frame[column].to_numpy())})
