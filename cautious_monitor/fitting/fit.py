"""From a labelled reference to a bundle. Arrays in, no I/O."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.errors import InputError
from cautious_monitor.fitting.dataset import Dataset
from cautious_monitor.fitting.findings import ReferenceFigures, warnings_about
from cautious_monitor.fitting.layout import Layout
from cautious_monitor.fitting.progress import Progress, counter, no_progress
from cautious_monitor.fitting.separation import Separation
from cautious_monitor.scoring.bundle import Bundle, ignorance_levels
from cautious_monitor.scoring.calibration_error import CELLS, cell_index, ecaue, ece
from cautious_monitor.scoring.calibrators import fit_calibrator
from cautious_monitor.scoring.directions import main_variance_share, unit_length
from cautious_monitor.scoring.discriminators import fit_discriminator
from cautious_monitor.scoring.folds import FOLDS, Folds
from cautious_monitor.scoring.head import LinearHead
from cautious_monitor.scoring.inferences import Inferences
from cautious_monitor.scoring.p_values import ood_probability
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.scoring.settings import Settings

MIN_ROWS = 2 * FOLDS
# Checking a calibrator copies its rows, which is dear with a thousand probabilities in each.
_ENOUGH_TO_CHECK = 25_000


def fit_bundle(
    dataset: Dataset,
    layout: Layout,
    settings: Settings,
    *,
    name: str = "",
    backbone: dict[str, Any] | None = None,
    progress: Progress = no_progress,
) -> Bundle:
    """Fits on the labelled in-distribution rows. OoD rows only measure AUROC.

    The same rows always give the same bundle. Raises InputError if they cannot be fitted.
    """
    reference = dataset.take(fittable_rows(dataset, layout))
    folds = checked_folds(reference, offered=dataset)
    head = None
    if layout.expected.scores_from == "head":
        head, reference = fit_head(reference, layout, folds, progress)
    inferences, correct = reference.inferences, reference.correct
    class_count = usual_class_count(inferences.class_counts, layout, settings)

    calibrator = fit_calibrator(settings.calibrator, inferences, correct, reference.truth.labels)
    progress(f"Fitting {settings.discriminator}", 0, None)
    discriminator, verdicts = fit_discriminator(
        settings.discriminator,
        inferences,
        correct,
        reference.truth.labels,
        folds,
        fixed_classes=not layout.multiple_choice,
    )

    f, g = calibrator.confidence(inferences), ood_probability(verdicts.p_value, settings.alpha)
    progress("Checking the calibration", 0, None)
    held_out_f = _held_out_confidences(reference, settings, folds)
    unsure = ignorance_levels(settings, inferences.class_counts, class_count)
    own_ecaue = ecaue(held_out_f, g, correct, np.zeros(len(f)), ignorance=unsure)
    known_ood = dataset.take(dataset.truth.ood).scored_by(head).inferences
    scores = np.concatenate([verdicts.ood_score, discriminator.judge(known_ood).ood_score])
    apart = Separation.of(scores, np.arange(len(scores)) >= len(reference))
    figures = ReferenceFigures(
        rows=len(reference),
        distinct_rows=int(folds.distinct.sum()),
        ood_rows=len(known_ood),
        unlabelled_rows=len(dataset) - len(reference) - len(known_ood),
        accuracy=float(correct.mean()),
        ece_before=ece(inferences.raw_confidences, correct),
        ece_after=ece(held_out_f, correct),
        ecaue=own_ecaue,
        flagged_fraction=float((g[folds.distinct] > 0).mean()),
        auroc=apart.auroc if apart else None,
    )
    warnings = warnings_about(figures, dataset, reference, f, layout, settings)
    return Bundle(
        name=name,
        settings=settings,
        expected=replace(layout.expected, dimension=inferences.embeddings.shape[1]),
        backbone=backbone,
        figures=asdict(figures) | {"warnings": warnings},
        usual_class_count=class_count,
        head=head,
        calibrator=calibrator,
        discriminator=discriminator,
        profile=_profile(reference, cell_index(f, g), figures, layout, settings),
    )


def fittable_rows(dataset: Dataset, layout: Layout) -> Bools:
    """In distribution, with enough of the truth: a head needs the class itself."""
    truth = dataset.truth
    known = truth.labels >= 0 if layout.expected.scores_from == "head" else truth.judged
    return known & ~truth.ood


def checked_folds(reference: Dataset, offered: Dataset) -> Folds:
    if len(reference) < MIN_ROWS:
        ood = offered.truth.ood.sum()
        why = f" ({ood:,} are marked OoD, or labelled as none of the classes)" if ood else ""
        raise InputError(
            f"the reference has {len(reference)} labelled in-distribution records among "
            f"{len(offered):,}{why}; fitting takes at least {MIN_ROWS}, and 1,000 to do it well"
        )
    folds = Folds.assign(reference.inferences.embeddings, reference.truth.labels)
    if (distinct := folds.distinct.sum()) < FOLDS:
        raise InputError(
            f"the reference's {len(reference):,} records have only {distinct} distinct "
            f"embedding{'s' if distinct > 1 else ''}; fitting takes at least {FOLDS}"
        )
    return folds


def fit_head(
    reference: Dataset, layout: Layout, folds: Folds, progress: Progress = no_progress
) -> tuple[LinearHead, Dataset]:
    """The head, and the reference as heads that had not seen each row scored it.

    A head is too sure of its own training rows for f to be calibrated on them.
    """
    embeddings, labels = reference.inferences.embeddings, reference.truth.labels
    class_count = layout.expected.class_count or int(labels.max()) + 1
    advance = counter(progress, "Training a linear head", FOLDS + 1)

    def score_fold(kept: Bools, held_out: Bools) -> Floats:
        head = LinearHead.fit(embeddings[kept], labels[kept], class_count)
        advance()
        return head.probabilities(embeddings[held_out])

    scored = reference.with_probabilities(folds.out_of_fold(score_fold))
    head = LinearHead.fit(embeddings, labels, class_count)
    advance()
    return head, scored


def usual_class_count(class_counts: Ints, layout: Layout, settings: Settings) -> int:
    if class_counts.any():
        return int(np.bincount(class_counts[class_counts > 0]).argmax())
    if settings.ignorance == "chance" and layout.expected.class_count is None:
        raise InputError("ignorance: chance takes the number of classes; list them with --classes")
    return layout.expected.class_count or 2


def _held_out_confidences(reference: Dataset, settings: Settings, folds: Folds) -> Floats:
    correct, labels = reference.correct, reference.truth.labels
    outputs: Inferences = replace(reference.inferences, embeddings=np.zeros((len(correct), 0)))

    def calibrate_fold(kept: Bools, held_out: Bools) -> Floats:
        rows = np.flatnonzero(kept)[:: 1 + len(kept) // _ENOUGH_TO_CHECK]
        fitted = fit_calibrator(
            settings.calibrator, outputs.take(rows), correct[rows], labels[rows]
        )
        return fitted.confidence(outputs.take(held_out))

    return folds.out_of_fold(calibrate_fold)


def _profile(
    reference: Dataset, cells: Ints, figures: ReferenceFigures, layout: Layout, settings: Settings
) -> ReferenceProfile:
    inferences, counts = reference.inferences, np.bincount(cells, minlength=CELLS)
    units, class_mix = unit_length(inferences.embeddings), np.zeros(0)
    if class_count := layout.expected.class_count:
        class_mix = np.bincount(inferences.predictions, minlength=class_count) / len(reference)
    return ReferenceProfile(
        rows=figures.distinct_rows,
        alpha=settings.alpha,
        adaptable=settings.discriminator != "x2",
        ecaue=figures.ecaue,
        cell_mass=counts / len(reference),
        cell_accuracy=np.bincount(cells, reference.correct, CELLS) / np.maximum(counts, 1),
        mean_direction=units.mean(axis=0, dtype=np.float64),
        class_mix=class_mix,
        main_variance_share=main_variance_share(units),
    )
