"""From a reference to a bundle. Arrays in, no I/O."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from cautious_monitor.arrays import Bools, Floats, Ints
from cautious_monitor.errors import InputError
from cautious_monitor.fitting.calibration import calibrate
from cautious_monitor.fitting.cycles import HeldOut, find_cycles
from cautious_monitor.fitting.dataset import Dataset
from cautious_monitor.fitting.drift_only import presumed_right, without_presumption
from cautious_monitor.fitting.findings import ReferenceFigures, warnings_about
from cautious_monitor.fitting.keeping import keep_reference
from cautious_monitor.fitting.layout import WITHOUT_LABELS, Layout
from cautious_monitor.fitting.limits import check_size, with_affordable_sample
from cautious_monitor.fitting.progress import Progress, no_progress
from cautious_monitor.fitting.separation import Separation
from cautious_monitor.fitting.table.groups import find_group_rows
from cautious_monitor.fitting.table.leaks import without_leaks
from cautious_monitor.fitting.table.model import fit_table
from cautious_monitor.fitting.table.strays import find_strays
from cautious_monitor.fitting.time_order import TimeOrder
from cautious_monitor.fitting.training import fit_head
from cautious_monitor.scoring.bundle import Bundle, ignorance_levels
from cautious_monitor.scoring.by_confidence import ByConfidence
from cautious_monitor.scoring.calibration_error import CELLS, cell_index, ecaue, ece
from cautious_monitor.scoring.class_directions import ClassDirections
from cautious_monitor.scoring.class_effects import ClassEffects
from cautious_monitor.scoring.conditional import ConditionalRanks
from cautious_monitor.scoring.confusion import Confusion
from cautious_monitor.scoring.directions import main_variance_share, unit_length
from cautious_monitor.scoring.discriminators import DISCRIMINATORS, fit_discriminator
from cautious_monitor.scoring.folds import FOLDS, Folds
from cautious_monitor.scoring.p_values import ood_probability
from cautious_monitor.scoring.profile import ReferenceProfile
from cautious_monitor.scoring.risk_curve import RiskCurve
from cautious_monitor.scoring.settings import FitSettings

MIN_ROWS = 2 * FOLDS


def fit_bundle(
    dataset: Dataset,
    layout: Layout,
    settings: FitSettings,
    *,
    name: str = "",
    backbone: dict[str, Any] | None = None,
    typical: Bools | None = None,
    blocks: Ints | None = None,
    progress: Progress = no_progress,
) -> Bundle:
    """Fits on the labelled in-distribution rows. OoD rows only measure AUROC.

    `typical` marks the rows that are like the traffic to come. The others help to fit the distances
    and the head, but not f, the p-values or the profile. Without it, the rows' order is
    searched for cycles. With it, `blocks` may give each row's block of time, to leave out together.
    The same rows in the same order always give the same bundle.
    Raises InputError if they cannot be fitted.
    """
    if typical is None:
        dataset, layout = without_leaks(dataset, layout)
    if layout.drift_only:
        dataset = presumed_right(dataset)
    fittable = fittable_rows(dataset, layout)
    whole = dataset.take(fittable)
    dimension, labels = whole.inferences.embeddings.shape[1], whole.truth.labels
    classes = len(np.unique(np.where(labels >= 0, labels, whole.inferences.predictions)))
    check_size(len(whole), replace(layout.expected, dimension=dimension), settings, classes)
    order = TimeOrder.of(whole) if typical is None and len(whole) >= MIN_ROWS else None
    if order:
        blocks = order.blocks()
        if layout.expected.encoder:
            group_rows = find_group_rows(whole.inferences.embeddings[order.rows])
            layout = replace(layout, group_rows=group_rows)
    elif blocks is not None:
        blocks = blocks[fittable]
    folds = checked_folds(whole, dataset, layout, blocks)
    if typical is not None:
        folds = replace(folds, typical=typical[fittable])
    folds, head = with_affordable_sample(folds, classes, dimension), None
    if layout.expected.scores_from == "head":
        keep = settings.calibrator == "temperature"
        head, whole = fit_head(whole, layout, folds, progress, keep_probabilities=keep)
    progress(f"Fitting {settings.discriminator}", 0, None)
    table, table_profile = fit_table(whole, layout, folds)
    discriminator, held_out_ood = fit_discriminator(
        settings.discriminator,
        whole.inferences,
        whole.correct,
        whole.truth.labels,
        folds,
        fixed_classes=not layout.multiple_choice,
        table=table,
    )

    conditional = ConditionalRanks.fit(
        whole.inferences, held_out_ood.empirical_p_value, folds.in_null, not layout.multiple_choice
    )

    progress("Calibrating", 0, None)
    reference, held_out_ood = whole.take(folds.typical), held_out_ood.take(folds.typical)
    inferences, correct = reference.inferences, reference.correct
    class_count = usual_class_count(inferences.class_counts, layout, settings)
    calibration = calibrate(reference, settings.calibrator, layout, folds.of_typical())
    f, held_out_f = calibration.confidences, calibration.held_out
    g = ood_probability(held_out_ood.p_value, settings.alpha)
    ignorance = ignorance_levels(settings, inferences.class_counts, class_count)
    risk_curve = RiskCurve.of(calibration.for_ranking * (1 - g), correct, int(folds.in_null.sum()))
    # A refit's gate decides what becomes of a candidate that certifies nothing.
    if settings.max_error is not None and typical is None:
        risk_curve.check(settings.max_error)
    known_ood = dataset.take(dataset.truth.ood).scored_by(head, settings)
    scores = [held_out_ood.ood_score, discriminator.score(known_ood.inferences).ood_score]
    separation = Separation.of(
        np.concatenate(scores), np.repeat([False, True], [*map(len, scores)])
    )
    figures = ReferenceFigures(
        rows=len(whole),
        distinct_rows=int(folds.distinct.sum()),
        ood_rows=len(known_ood),
        unlabelled_rows=len(dataset) - len(whole) - len(known_ood),
        accuracy=float(correct.mean()),
        ece_before=ece(inferences.raw_confidences, correct),
        ece_after=ece(held_out_f, correct),
        ecaue=ecaue(held_out_f, g, correct, np.zeros(len(f)), ignorance=ignorance),
        flagged_fraction=float((g[folds.distinct[folds.typical]] > 0).mean()),
        auroc=separation.auroc if separation else None,
    )
    warnings = warnings_about(figures, dataset, whole, f, layout, settings)
    null_rows, right = int(folds.in_null.sum()), f if layout.drift_only else correct
    profile = profile_of(reference, right, f, g, null_rows, figures.ecaue, layout, settings)
    if order and table and table_profile:
        strays = find_strays(table_profile, table.held_out, order, whole.times, folds.first_copies)
        table_profile = replace(table_profile, strays=strays)
    profile, whole = replace(profile, table=table_profile), whole.take(folds.measured)
    if order:
        order = order.among(folds.measured)
        p_values = conditional.p_value(inferences, held_out_ood.empirical_p_value)
        held_out = HeldOut(held_out_f, g, p_values, ignorance)
        cycles, sorted_by = find_cycles(reference, held_out, profile, order)
        profile, figures = replace(profile, cycles=cycles), replace(figures, sorted_by=sorted_by)
        whole = whole.take(order.rows) if order.block_rows else whole  # a refit finds its blocks so
    bundle = Bundle(
        name=name,
        settings=settings,
        expected=replace(layout.expected, dimension=inferences.embeddings.shape[1]),
        backbone=backbone,
        figures=asdict(figures) | {"warnings": warnings},
        usual_class_count=class_count,
        head=head,
        calibrator=calibration.calibrator,
        discriminator=discriminator,
        profile=profile,
        reference=keep_reference([whole], known_ood, layout.multiple_choice, settings),
        risk_curve=risk_curve,
        confusion=Confusion.of(
            reference.truth, inferences.predictions, layout.expected.class_count
        ),
        conditional=conditional,
        columns=layout.column_map,
    )
    return without_presumption(bundle) if layout.drift_only else bundle


def fittable_rows(dataset: Dataset, layout: Layout) -> Bools:
    """The labelled in-distribution rows. Training a head needs the class, not just `correct`."""
    truth = dataset.truth
    known = truth.labels >= 0 if layout.expected.scores_from == "head" else truth.judged
    return known & ~truth.ood


def checked_folds(
    reference: Dataset, offered: Dataset, layout: Layout, blocks: Ints | None = None
) -> Folds:
    """Raises InputError if there are too few rows. `offered` is all the user's, for messages."""
    if len(reference) < MIN_ROWS:
        ood = offered.truth.ood.sum()
        why = f" ({ood:,} are marked OoD, or labelled as none of the classes)" if ood else ""
        labelled = "" if layout.drift_only else "labelled "
        remedy = f". {WITHOUT_LABELS}" if (~offered.truth.given).sum() >= MIN_ROWS else ""
        raise InputError(
            f"the reference has {len(reference)} {labelled}in-distribution records among "
            f"{len(offered):,}{why}; fitting takes at least {MIN_ROWS}, and 1,000 to do it well"
            f"{remedy}"
        )
    folds = Folds.assign(
        layout.fold_keys(reference.inferences.embeddings), reference.truth.labels, blocks
    )
    if (distinct := folds.distinct.sum()) < FOLDS:
        raise InputError(
            f"the reference's {len(reference):,} records have only {distinct} distinct "
            f"embedding{'s' if distinct > 1 else ''}; fitting takes at least {FOLDS}"
        )
    return folds


def usual_class_count(class_counts: Ints, layout: Layout, settings: FitSettings) -> int:
    if class_counts.any():
        return int(np.bincount(class_counts[class_counts > 0]).argmax())
    if settings.ignorance == "chance" and layout.expected.class_count is None:
        raise InputError(
            "ignorance: chance takes the number of classes; list them with --classes, or "
            "classes= in Python"
        )
    return layout.expected.class_count or 2


def profile_of(
    reference: Dataset,
    correct: Bools | Floats,
    f: Floats,
    g: Floats,
    null_rows: int,
    own_ecaue: float,
    layout: Layout,
    settings: FitSettings,
) -> ReferenceProfile:
    inferences, cells = reference.inferences, cell_index(f, g)
    counts = np.bincount(cells, minlength=CELLS)
    units, class_mix = unit_length(inferences.embeddings), np.zeros(0)
    if class_count := layout.expected.class_count:
        class_mix = np.bincount(inferences.predictions, minlength=class_count) / len(cells)
    return ReferenceProfile(
        rows=null_rows,
        alpha=settings.alpha,
        adaptable=DISCRIMINATORS[settings.discriminator].empirical,
        ecaue=own_ecaue,
        cell_mass=counts / len(cells),
        cell_accuracy=np.bincount(cells, correct, CELLS) / np.maximum(counts, 1),
        mean_direction=units.mean(axis=0, dtype=np.float64),
        class_mix=class_mix,
        main_variance_share=main_variance_share(units),
        class_effects=ClassEffects.fit(
            reference.truth.labels, inferences.predictions, correct, f, len(class_mix)
        ),
        by_confidence=ByConfidence.fit(units, inferences.predictions, f, len(class_mix)),
        class_directions=ClassDirections.fit(units, inferences.predictions)
        if class_count
        else None,
    )
