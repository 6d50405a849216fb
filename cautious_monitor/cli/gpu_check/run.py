"""The steps of `check-gpu`, in order. Each runs if what it needs is there, whatever else failed."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from joblib import cpu_count

from cautious_monitor.backbones import BackboneOptions, load_backbone
from cautious_monitor.backbones.cuda import switch
from cautious_monitor.cli.gpu_check import stages
from cautious_monitor.cli.gpu_check.fitted import Fitted
from cautious_monitor.cli.gpu_check.machine import check_machine
from cautious_monitor.cli.gpu_check.on_device import Plan, check_device, note_shortcuts
from cautious_monitor.cli.gpu_check.processes import in_processes
from cautious_monitor.cli.gpu_check.report import Report
from cautious_monitor.cli.gpu_check.served_checks import check_bad_images, check_served_answers
from cautious_monitor.cli.gpu_check.served_rate import load_of, measure_served
from cautious_monitor.cli.gpu_check.server import Server, serving
from cautious_monitor.cli.gpu_check.workloads import WORKLOADS, Workload

# On a card, a full bank of neighbours, and clean inputs beyond it.
_INPUTS = {"cuda": 5632, "cpu": 1024}
_LOADING_SECONDS = 600


def run_checks(device: str, seconds: float) -> Report:
    os.environ["HF_HUB_OFFLINE"] = "1"
    report, plan = Report(), Plan(device, cpu_count(), seconds)
    try:
        with _interruptible():
            check_machine(report, plan)
            if not report.failures:
                for section in WORKLOADS:
                    report.begin(section)
                    _check_workload(report, plan)
    except KeyboardInterrupt:
        report.check("the run", False, "it was interrupted")
    return report


@contextmanager
def _interruptible() -> Iterator[None]:
    """Whatever asks it to stop does as Ctrl-C does, so that it cleans up."""
    with ExitStack() as handlers:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
                handlers.callback(signal.signal, number, signal.SIG_DFL)
        yield


@contextmanager
def _switch_restored() -> Iterator[None]:
    before = os.environ.get(switch.VARIABLE, "")
    try:
        yield
    finally:
        os.environ[switch.VARIABLE] = before


def _check_workload(report: Report, plan: Plan) -> None:
    with (
        report.step("making a model and inputs"),
        _switch_restored(),
        tempfile.TemporaryDirectory(prefix="cautious-monitor-check-") as name,
    ):
        folder = Path(name)
        workload = WORKLOADS[report.section](folder / "model", _INPUTS[plan.device])
        if fitted := _fit(report, plan, workload):
            _measure_host_stages(report, plan, workload, fitted, folder)
            with report.step("serving"), serving(fitted.bundle, folder, plan.device) as server:
                _check_server(report, plan, workload, fitted, server)


def _fit(report: Report, plan: Plan, workload: Workload) -> Fitted | None:
    """The device's bundle, which pins its precision. Failing that, the CPU's."""
    on_cpu = None
    with report.step("embedding on the CPU"):
        plain = load_backbone(workload.spec, BackboneOptions("cpu", threads=plan.cores))
        on_cpu = Fitted.on(plain, workload, plan.seconds)
    return _fit_on_device(report, plan, workload, on_cpu) or on_cpu


def _fit_on_device(
    report: Report, plan: Plan, workload: Workload, on_cpu: Fitted | None
) -> Fitted | None:
    fitted = None
    with report.step("using the device"):
        job = partial(check_device, report.section, plan, workload, on_cpu)
        [(found, fitted)] = in_processes(job, _LOADING_SECONDS + 3 * plan.seconds)
        report.join(found)
    if fitted or plan.device == "cpu" or os.environ.get(switch.VARIABLE) == "all":
        return fitted
    os.environ[switch.VARIABLE] = "all"  # for this workload's server too
    report.note("second try", "without shortcuts", f"{switch.VARIABLE}=all")
    return _fit_on_device(report, plan, workload, on_cpu)


def _measure_host_stages(
    report: Report, plan: Plan, workload: Workload, fitted: Fitted, folder: Path
) -> None:
    with report.step(name := "preparing"):
        inputs = workload.inputs[: fitted.call_inputs]
        rate = stages.preparing_rate(fitted.preparer, inputs, plan.cores, plan.stage_seconds)
        report.rate(name, rate, f"bare, on {plan.cores} cores")
    with report.step(name := "journal"):
        rate = stages.journal_rate(fitted, folder / "journal", plan.stage_seconds)
        report.rate(name, rate, f"bare, in commits of {fitted.call_inputs:,}")


def _check_server(
    report: Report, plan: Plan, workload: Workload, fitted: Fitted, server: Server
) -> None:
    scorer = server.status()["scorers"][0]
    is_placed = str(scorer["device"]).startswith(plan.device)
    report.check("the scorer has the device", is_placed, f"it runs on {scorer['device']}")
    if scorer["shortcuts"]:
        note_shortcuts(report, "the scorer's shortcuts", scorer["shortcuts"])
    load = load_of(server, plan, workload, fitted.call_inputs, report.rates)
    with report.step("serving under load"):
        measure_served(report, server, plan, load)
    # Under load too, since only then can batches get in each other's way on the card.
    with report.step(name := "served answers match the plain path's"), load.running():
        load.run_for(0)
        check_served_answers(report, name, server, workload, fitted)
    if workload.field == "image":
        with report.step(name := "bad images cost only themselves"):
            check_bad_images(report, name, server, workload, fitted)
