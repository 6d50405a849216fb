"""`compare`: the paper's study, on the user's data sets."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cautious_monitor.cli import file_jobs as jobs
from cautious_monitor.cli import terminal
from cautious_monitor.cli.backbone_options import BackboneSpec, with_options_to_choose_a_backbone
from cautious_monitor.errors import InputError
from cautious_monitor.evaluation.wording import comparison_grids
from cautious_monitor.scoring.settings import FitSettings

if TYPE_CHECKING:
    from cautious_monitor.backbones import BackboneOptions

_MOST_PAIRS_PRINTED = 20


@with_options_to_choose_a_backbone
def compare(
    datasets: Annotated[
        list[Path],
        typer.Argument(metavar="DATASET...", help="Two or more labelled files or image folders."),
    ],
    features: jobs.Features = None,
    mapped: jobs.Map = None,
    runs: Annotated[int, typer.Option(min=1, help="How many random splits to average.")] = 5,
    seed: Annotated[int, typer.Option(min=0, help="Sets the splits.")] = 0,
    as_json: jobs.AsJson = False,
    report: jobs.Report = None,
    alpha: jobs.Alpha = 0.05,
    ignorance: jobs.IgnoranceLevel = "0.5",
    calibrator: jobs.Calibrator = "histogram",
    multiple_choice: jobs.MultipleChoice = False,
    labels_are: jobs.LabelsAre = None,
    unlabelled: jobs.Unlabelled = None,
    backbone: BackboneSpec = None,
    *,
    options: "BackboneOptions",
) -> None:
    """Run the paper's study: every discriminator, on every ordered pair of data sets."""
    from cautious_monitor.backbones import load_backbone
    from cautious_monitor.evaluation.compare import NamedDataset, compare_datasets
    from cautious_monitor.fitting.reading import Account, check_exist
    from cautious_monitor.fitting.reference import Source, read_reference
    from cautious_monitor.fitting.seen_classes import LabelOptions

    settings = FitSettings(alpha, calibrator=calibrator, ignorance=jobs.parse_ignorance(ignorance))
    columns = jobs.parse_columns(mapped, features)
    labels = LabelOptions.of(labels_are, unlabelled)
    check_exist(datasets)
    jobs.check_report(report, datasets)
    names = _names(datasets)
    account, entrants, load = Account(), [], lru_cache(maxsize=2)(load_backbone)
    with terminal.progress_bar() as progress:
        for name, path in zip(names, datasets, strict=True):
            read = read_reference(
                path,
                Source(backbone, options, multiple_choice, columns=columns, labels=labels),
                account,
                keep_probabilities=calibrator == "temperature",
                must_be_fittable=False,
                settings=replace(settings, discriminator="x2"),  # which has the lowest limit
                progress=progress,
                load=load,
            )
            entrants.append(NamedDataset(name, read.dataset, read.layout, read.encoded_by))
        comparison = compare_datasets(entrants, settings, runs, seed, progress)
    terminal.warn_about_losses(account)
    if only_ood := [entrant.name for entrant in entrants if not entrant.can_be_fitted]:
        terminal.warn(f"too few labelled ID records to fit on, so only OoD: {', '.join(only_ood)}")
    if report is not None:
        from cautious_monitor.evaluation.reports.comparison import comparison_report

        comparison_report(comparison).save(report)
    if as_json:
        terminal.print_json(comparison)
        return

    *grids, by_pair = comparison_grids(comparison, narrow=True)
    terminal.say(f"Pairs: {len(by_pair.rows)}. Splits of each: {runs}.")
    for grid in grids:
        terminal.print_grid(grid)
    if len(by_pair.rows) <= _MOST_PAIRS_PRINTED:
        terminal.print_grid(by_pair)
    else:
        print("\nFor each pair, see --json or --report.")
    if report is not None:
        print()
        terminal.say(f"Wrote {report}")


def _names(paths: list[Path]) -> list[str]:
    """The shortest kind of name that tells the data sets apart."""
    if len(paths) < 2:
        raise InputError("compare takes at least two data sets: one is ID while another is OoD")
    whole = [path.resolve() for path in paths]
    repeated, count = Counter(whole).most_common(1)[0]
    if count > 1:
        raise InputError(f"{repeated} is listed {count} times, and cannot be OoD to itself")
    for names in ([p.stem for p in paths], [f"{p.parent.name}/{p.stem}" for p in paths]):
        if len(set(names)) == len(names):
            return names
    return [str(path) for path in paths]
