"""The `shift` drift test: in-distribution traffic whose make-up has changed."""

import math

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.config import DriftSettings
from cautious_monitor.drift.protocol import Recent
from cautious_monitor.drift.verdict import Evidence, Level, Verdict
from cautious_monitor.drift.windowed import RecordTest
from cautious_monitor.scoring.directions import sum_of_directions
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.windows.counted import CountedRecords


class ShiftTest(RecordTest):
    name = "shift"
    level = Level.WARNING
    headline = "The traffic has changed"
    advice = (
        "Look for a class that has vanished or swollen. If the change is meant, label some "
        "records and refit."
    )

    @staticmethod
    def finding(verdict: Verdict, recent: Recent) -> str:
        return "The mean embedding or the class mix has moved from the reference's."

    def _min_count(self) -> int:
        return self._context.settings.shift_min_records

    def _sums(self, records: CountedRecords, among: Bools) -> Floats:
        def of(rows: Bools | slice) -> Floats:
            embeddings, predictions = records.embeddings[rows], records.scores.prediction[rows]
            return shift_sums(embeddings, predictions, self._context.profile)

        if among.all():
            return of(slice(None))
        # Taking a few rows away is quicker than copying all the others.
        return of(slice(None)) - of(~among) if among.mean() > 0.5 else of(among)

    def _evidence(self, sums: Floats, settings: DriftSettings) -> Evidence:
        return shift_evidence(sums, self._context.profile, settings)


def shift_sums(embeddings: Floats, predictions: Ints, profile: ReferenceProfile) -> Floats:
    """The count, the sum of unit embeddings, and the count of each predicted class."""
    classes = len(profile.class_mix)
    mix = np.bincount(predictions, minlength=classes)[:classes]
    return np.concatenate([[len(embeddings)], sum_of_directions(embeddings), mix], dtype=np.float64)


def shift_evidence(sums: Floats, profile: ReferenceProfile, settings: DriftSettings) -> Evidence:
    """Of the mean embedding and the class mix, the one that is nearer to an alarm."""
    records = float(sums[0])
    shares, dimension = sums[1:] / records, len(profile.mean_direction)
    mean, mix = shares[:dimension], shares[dimension:]
    sampling = 1 / records + 1 / profile.rows
    # A window of n records is a fresh trial every n records.
    rarity = math.log(max(settings.run_length / records, math.e))

    spread = max(1 - float(profile.mean_direction @ profile.mean_direction), 1e-6)
    squared = float(np.square(mean - profile.mean_direction).sum()) / spread
    # Laurent and Massart's bound on a sum of squares: the main direction sets the noise's tail.
    tail = rarity * profile.main_variance_share
    noise = math.sqrt(2 * (tail + math.sqrt(tail)) * sampling)
    movement = Evidence(math.sqrt(max(squared - sampling, 0)), settings.shift_tolerance + noise)

    moved = float(np.abs(mix - profile.class_mix).sum()) / 2
    floor = np.sqrt(profile.class_mix * (1 - profile.class_mix) * sampling / (2 * math.pi)).sum()
    noise = float(floor) + math.sqrt(rarity * sampling / 2)
    remix = Evidence(moved, settings.class_mix_tolerance + noise)
    return max(movement, remix, key=lambda evidence: evidence.statistic / evidence.threshold)
