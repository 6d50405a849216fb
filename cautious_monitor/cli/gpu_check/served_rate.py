"""The served and journalled rate once it has settled, and which part holds it there."""

import math
import time

from cautious_monitor.cli.gpu_check.load import Load, Request
from cautious_monitor.cli.gpu_check.on_device import Plan
from cautious_monitor.cli.gpu_check.report import Report
from cautious_monitor.cli.gpu_check.server import Server
from cautious_monitor.cli.gpu_check.workloads import Workload
from cautious_monitor.config import LimitSettings

AIM = 0.7
_REQUESTS_PER_CALL = 4
_QUEUE_SHARE = 0.8
_BACKLOG_SECONDS = 1
# Longer than the backlog that makes the server add workers.
_STEADY_SECONDS = 3
_STEADY_CHANGE = 1.15
_MOST_SETTLING = 6
"""Times `--seconds`."""
_BUSY = 0.8


def load_of(
    server: Server, plan: Plan, workload: Workload, call_inputs: int, bare: dict[str, float]
) -> Load:
    size = max(call_inputs // _REQUESTS_PER_CALL, 1)
    starts = range(0, max(len(workload.inputs) - size, 0) + 1, size)
    requests = [Request(workload.field, workload.inputs[at : at + size]) for at in starts]
    connections = _connections(requests, call_inputs, plan.cores, min(bare.values(), default=0))
    return Load(server.port, requests, connections)


def measure_served(report: Report, server: Server, plan: Plan, load: Load) -> None:
    bare, before = report.rates.copy(), server.status()["counters"]
    with load.running():
        is_settled = _settle(load, server, plan.seconds)
        start, busy_before = time.monotonic(), server.counters("busy_seconds_total", "part")
        load.run_for(plan.seconds)
        end, busy = time.monotonic(), server.counters("busy_seconds_total", "part")
    status, rate = server.status(), load.rate(start, end)

    answered = sum(records for *_, records in load.answered)
    journalled = status["counters"]["records"] - before["records"]
    detail = f"{journalled:,} of the {answered:,} records under load"
    report.check("all are journalled", journalled == answered, detail)
    workers = ", ".join(f"{kind} {len(status[kind])}" for kind in ("scorers", "preparers"))
    unsettled = "" if is_settled else "; it had not settled, so raise --seconds"
    size = answered // len(load.answered)
    detail = f"{load.connections} connections, {size:,} records a request; {workers}{unsettled}"
    report.rate("served", rate, detail)
    if bare:
        slowest = min(bare, key=bare.__getitem__)
        ratio = rate / bare[slowest]
        shared = "; here all stages share the cores" if plan.device == "cpu" else ""
        detail = f"that is {slowest}; the aim is {AIM}{shared}"
        report.note("served / slowest stage", f"{ratio:.2f}", detail, ratio)
    shares = {part: (busy[part] - busy_before[part]) / (end - start) for part in busy}
    detail = ", ".join(f"{part} {share:.0%}" for part, share in shares.items())
    report.note("limit", limit_of(shares), f"busy: {detail}")


def limit_of(shares: dict[str, float]) -> str:
    """Scorers count as busy while they wait for the device, so they are named only after it."""
    others = {part: share for part, share in shares.items() if part != "scorers"}
    for parts in (others, shares):
        if parts[busiest := max(parts, key=parts.__getitem__)] >= _BUSY:
            return busiest
    return "no part is busy"


def _connections(requests: list[Request], call_inputs: int, cores: int, rate: float) -> int:
    """Enough for a backlog at every worker, and too few for the server's queue to refuse one."""
    calls = min(max(rate * _BACKLOG_SECONDS / call_inputs, 3), 2 * cores + 4)
    room = _QUEUE_SHARE * LimitSettings().max_queue_bytes / max(r.size_bytes for r in requests)
    return math.floor(min(calls * _REQUESTS_PER_CALL, room))


def _settle(load: Load, server: Server, seconds: float) -> bool:
    """Waits until the same workers, none of them starting, have given the same rate twice."""
    deadline = time.monotonic() + _MOST_SETTLING * seconds
    last_places, last_rate = None, 0.0
    while time.monotonic() < deadline:
        rate, status = load.run_for(min(seconds, _STEADY_SECONDS)), server.status()
        places = [worker["place"] for worker in status["scorers"] + status["preparers"]]
        is_steady = max(rate, last_rate) <= _STEADY_CHANGE * min(rate, last_rate)
        if is_steady and places == last_places and all(places):
            return True
        last_places, last_rate = places, rate
    return False
