"""The `shift` drift test: in-distribution traffic whose make-up has changed."""

import math

import numpy as np

from cautious_monitor.arrays import Floats, Ints
from cautious_monitor.config import DriftSettings
from cautious_monitor.drift.verdict import Evidence
from cautious_monitor.scoring.directions import unit_length
from cautious_monitor.scoring.profile import ReferenceProfile


def shift_sums(embeddings: Floats, predictions: Ints, profile: ReferenceProfile) -> Floats:
    """The count, the sum of unit embeddings, and the count of each predicted class."""
    classes = len(profile.class_mix)
    directions = np.ones(len(embeddings), np.float32) @ unit_length(embeddings)
    mix = np.bincount(predictions, minlength=classes)[:classes]
    return np.concatenate([[len(embeddings)], directions, mix], dtype=np.float64)


def has_enough_records(sums: Floats, settings: DriftSettings) -> bool:
    return len(sums) > 0 and bool(sums[0] >= settings.shift_min_records)


def shift_evidence(sums: Floats, profile: ReferenceProfile, settings: DriftSettings) -> Evidence:
    """Of the mean embedding and the class mix, the one that is nearer to an alarm."""
    records = float(sums[0])
    mean, mix = np.split(sums[1:] / records, [len(profile.mean_direction)])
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
