from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import typer

from cautious_monitor.cli import backbone_options as shared
from cautious_monitor.cli import file_jobs as jobs
from cautious_monitor.errors import InputError
from cautious_monitor.fitting.wording import comparison_grids
from cautious_monitor.scoring.settings import Settings

_MOST_PAIRS_PRINTED = 20


def compare(
    datasets: Annotated[
        list[Path],
        typer.Argument(metavar="DATASET...", help="Two or more labelled files or image folders."),
    ],
    runs: Annotated[int, typer.Option(min=1, help="How many random splits to average.")] = 5,
    seed: Annotated[int, typer.Option(min=0, help="Sets the splits.")] = 0,
    as_json: jobs.AsJson = False,
    report: jobs.Report = None,
    classes: shared.ClassesFile = None,
    alpha: jobs.Alpha = 0.05,
    ignorance: jobs.IgnoranceLevel = "0.5",
    calibrator: jobs.Calibrator = "histogram",
    multiple_choice: jobs.MultipleChoice = False,
    backbone: shared.BackboneSpec = None,
    own_head: shared.OwnHead = None,
    template: shared.Templates = None,
    image_size: shared.ImageSize = None,
    max_tokens: shared.MaxTokens = None,
    device: shared.Device = "auto",
    precision: shared.Precision = "auto",
    batch_size: shared.BatchSize = None,
) -> None:
    """Run the paper's study: every discriminator, on every ordered pair of data sets."""
    from cautious_monitor.backbones import BackboneOptions, load_backbone
    from cautious_monitor.fitting.compare import Entrant, compare_datasets
    from cautious_monitor.fitting.reading import Account, check_exist
    from cautious_monitor.fitting.reference import Source, read_reference

    settings = Settings(alpha, calibrator=calibrator, ignorance=jobs.parse_ignorance(ignorance))
    check_exist(datasets)
    jobs.check_output(report, datasets)
    names = _names(datasets)
    options = BackboneOptions(
        device=device,
        precision=precision,
        batch_size=batch_size,
        class_names=shared.read_class_names(classes),
        templates=tuple(template or ()),
        own_head=own_head,
        image_size=image_size,
        max_tokens=max_tokens,
    )
    account, entrants, load = Account(), [], lru_cache(maxsize=2)(load_backbone)
    with jobs.progress_bar() as progress:
        for name, path in zip(names, datasets, strict=True):
            read = read_reference(
                path,
                Source(backbone, options, multiple_choice),
                account,
                keep_probabilities=calibrator == "temperature",
                must_be_fittable=False,
                progress=progress,
                load=load,
            )
            entrants.append(Entrant(name, read.dataset, read.layout))
        comparison = compare_datasets(entrants, settings, runs, seed, progress)
    jobs.warn_about_losses(account)
    if only_ood := [entrant.name for entrant in entrants if not entrant.can_be_fitted]:
        jobs.warn(f"too few labelled ID records to fit on, so only OoD: {', '.join(only_ood)}")
    if report is not None:
        from cautious_monitor.fitting.reports.comparison import comparison_report

        comparison_report(comparison).save(report)
    if as_json:
        jobs.print_json(comparison)
        return

    *grids, by_pair = comparison_grids(comparison, narrow=True)
    jobs.say(f"Pairs: {len(by_pair.rows)}. Splits of each: {runs}.")
    for grid in grids:
        jobs.print_grid(grid)
    if len(by_pair.rows) <= _MOST_PAIRS_PRINTED:
        jobs.print_grid(by_pair)
    else:
        print("\nFor each pair, see --json or --report.")
    if report is not None:
        print()
        jobs.say(f"Wrote {report}")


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
