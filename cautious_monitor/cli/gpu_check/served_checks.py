"""Whether the server answers as the plain path does, also beside bad images."""

import io
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from cautious_monitor.cli.gpu_check.agreement import LARGEST_GAP, check_answers
from cautious_monitor.cli.gpu_check.fitted import COMPARED, Fitted
from cautious_monitor.cli.gpu_check.report import Report
from cautious_monitor.cli.gpu_check.server import Server
from cautious_monitor.cli.gpu_check.workloads import Workload

_HUGE_SIZE = (9000, 8000)


def check_served_answers(
    report: Report, name: str, server: Server, workload: Workload, fitted: Fitted
) -> None:
    """Against NumPy's scores for the embeddings that the bare backbone gave."""
    served = server.answers(pa.table({workload.field: workload.inputs[:COMPARED]}))
    if errors := served["error"].drop_null().to_pylist():
        return report.check(name, False, f"{len(errors)} sound inputs were refused: {errors[0]}")
    plain = fitted.bundle.score(fitted.compared)
    pairs = {
        key: (getattr(plain, key), served[key].to_numpy()) for key in ("p_value", "confidence")
    }
    return check_answers(report, name, **pairs)


def check_bad_images(
    report: Report, name: str, server: Server, workload: Workload, fitted: Fitted
) -> None:
    files = workload.inputs[:COMPARED].to_pylist()
    Image.new("L", _HUGE_SIZE).save(huge := io.BytesIO(), "JPEG")
    bad = {3: files[3][: len(files[3]) // 2], COMPARED // 2: huge.getvalue()}
    before = _scorers(server)
    served = server.answers(pa.table({"image": [bad.get(*each) for each in enumerate(files)]}))
    is_refused = served["error"].is_valid().to_numpy()
    refused, lost = np.flatnonzero(is_refused).tolist(), len(before - _scorers(server))
    gaps = np.abs(served["p_value"].to_numpy() - fitted.bundle.score(fitted.compared).p_value)
    gap = gaps[~is_refused].max(initial=0)
    detail = (
        f"rows {refused} of {COMPARED} were refused, and {list(bad)} were cut off or huge; "
        f"the others' p-values moved by up to {gap:.4f}; {lost} scorers were lost"
    )
    report.check(name, refused == list(bad) and gap <= LARGEST_GAP and not lost, detail)


def _scorers(server: Server) -> set[Any]:
    return {scorer["place"]["pid"] for scorer in server.status()["scorers"] if scorer["place"]}
