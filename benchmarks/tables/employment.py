"""A real model's log, replayed in order with no labels. Its accuracy falls for some 11,000 rows.

The fall is found from the labels, as the stretch that lies furthest below the reference's accuracy.
The estimate is that of a window of 5,000 records, read when it holds just one chunk. Evidently
reports on each chunk, and gives no estimate.
"""

import numpy as np
import pandas as pd

from benchmarks.tables.data import SECONDS_PER_RECORD, Replay, firing
from benchmarks.tasks import print_table
from cautious_monitor import fit

BATCH, CHUNK = 250, 5000
FALL = 0.03
# An alarm may outlast the fall by so many records.
RECOVERY = 2000
OTHER_COLUMNS = ["id", "employed", "year", "prediction", "predicted_probability"]
WINDOW = f"{CHUNK * SECONDS_PER_RECORD:.0f}s"


def records_of(frame):
    second = frame["predicted_probability"].to_numpy()
    probabilities = np.column_stack([1 - second, second])
    return {"features": frame.drop(columns=OTHER_COLUMNS), "probabilities": probabilities}


def worst_stretch(correct, usual):
    walk = np.append(0, (usual - FALL - correct).cumsum())
    end = int((walk - np.minimum.accumulate(walk)).argmax())
    return int(walk[:end].argmin()), end


def run(evidently, options):
    reference, live = (
        pd.read_parquet(options.tabular / f"employment_{part}.parquet")
        for part in ("reference", "live")
    )
    bundle = fit(**records_of(reference), labels=reference["employed"])
    correct = (live["prediction"] == live["employed"]).to_numpy()
    start, end = worst_stretch(correct, bundle.summary["reference"]["accuracy"])
    unwell, errors, first = {}, [], None
    with Replay(bundle, {"windows": {"lengths": [WINDOW]}}) as replay:
        for status in replay.send(records_of(live), BATCH):
            if firing(status):
                unwell[replay.records] = status["verdict"]["level"]
                first = first or status["diagnosis"]["features"]
            if replay.records % CHUNK == 0:
                truth = correct[replay.records - CHUNK : replay.records].mean()
                errors.append(abs(status["windows"][WINDOW]["accuracy_estimate"] - truth))
    during = [row for row in unwell if start < row <= end + RECOVERY]
    alarm = min((row for row in during if unwell[row] == "alarm"), default=None)

    features = [records_of(frame)["features"] for frame in (reference, live)]
    chunks = range(CHUNK, len(live) + 1, CHUNK)
    drifted = [
        row
        for row in chunks
        if evidently.report(features[0], features[1][row - CHUNK : row]).drifted
    ]
    theirs = [row for row in drifted if start < row < end + CHUNK]
    print(f"Accuracy falls from row {start:,} to {end:,}, to {correct[start:end].mean():.1%}.\n")
    print_table(
        ["employment_live", "Ours", evidently.title],
        [
            ["Rows to the first alert", *(_after(start, rows) for rows in (during, theirs))],
            ["Rows to an alarm", _after(start, [alarm] if alarm else []), ""],
            ["Column named first", first and first[0]["name"], ""],
            [
                "Alerts elsewhere",
                f"{len(unwell) - len(during)} of {len(live) // BATCH} readings",
                f"{len(drifted) - len(theirs)} of {len(chunks)} reports",
            ],
            ["Accuracy error, points", f"{100 * np.mean(errors):.2f}", ""],
        ],
    )


def _after(start, rows):
    return f"{min(rows) - start:,}" if rows else "never"
