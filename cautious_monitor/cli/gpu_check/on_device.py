"""The steps that need a backbone on the device. They run in a process of their own."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from cautious_monitor.backbones import Backbone, BackboneOptions, load_backbone, load_pinned
from cautious_monitor.cli.gpu_check import agreement, stages
from cautious_monitor.cli.gpu_check.fitted import COMPARED, Fitted, embed_for
from cautious_monitor.cli.gpu_check.report import Report
from cautious_monitor.cli.gpu_check.workloads import Workload
from cautious_monitor.serving.scorer import Scorer

_MOST_CLEAN_INPUTS = 1024


@dataclass(frozen=True)
class Plan:
    device: str
    cores: int
    seconds: float
    """For timing the server."""

    @property
    def stage_seconds(self) -> float:
        return self.seconds / 3

    @property
    def options(self) -> BackboneOptions:
        """As in `serve`, where a card has one scorer, and without a card each core may."""
        threads = self.cores if self.device == "cpu" else 1
        return BackboneOptions(self.device, threads=threads, preparing_cores=self.cores)


def check_device(
    section: str, plan: Plan, workload: Workload, on_cpu: Fitted | None
) -> tuple[Report, Fitted | None]:
    report, fitted = Report(section), None
    with report.step("embedding on the device"):
        backbone = load_backbone(workload.spec, plan.options)
        backbone.warm_up()
        report.note("model", f"{backbone.pin['precision']} on {plan.device}", workload.description)
        fitted = Fitted.on(backbone, workload, plan.seconds)
        scorer = Scorer(fitted.bundle, backbone).with_shortcut()
        note_shortcuts(report, "shortcuts", backbone.shortcuts)
    if report.failures or fitted is None:
        return report, None
    if on_cpu is not None:
        name = "embeddings match the CPU's"
        agreement.check_embeddings(report, name, on_cpu.compared, fitted.compared)
        with report.step("a bundle fitted on the CPU"):
            _check_cpu_bundle(report, plan, workload, on_cpu, backbone)
    with report.step(name := "network"):
        inputs = workload.inputs[: fitted.call_inputs]
        rate = stages.network_rate(backbone, inputs, plan.stage_seconds)
        decodes = backbone.shortcuts.get("jpeg_decoding") == "on"
        share = ", with the card's share of the decoding" if decodes else ""
        report.rate(name, rate, f"bare, in calls of {len(inputs):,}{share}")
    with report.step(name := "f and g"):
        rate = stages.scoring_rate(scorer, fitted, plan.stage_seconds)
        report.rate(name, rate, f"bare, on one thread; a reference of {fitted.reference_rows:,}")
    return report, fitted


def note_shortcuts(report: Report, name: str, shortcuts: Mapping[str, str]) -> None:
    """One that is off is no failure, since the plain path takes its place."""
    verdicts = "; ".join(f"{shortcut} is {verdict}" for shortcut, verdict in shortcuts.items())
    result = f"{list(shortcuts.values()).count('on')} of {len(shortcuts)} on"
    report.note(name, result if shortcuts else "none", verdicts or "they are for CUDA only")


def _check_cpu_bundle(
    report: Report, plan: Plan, workload: Workload, on_cpu: Fitted, backbone: Backbone
) -> None:
    bundle = on_cpu.bundle
    if bundle.backbone and bundle.backbone != backbone.pin:  # the CPU may have another precision
        backbone = load_pinned(bundle.backbone, plan.options)
    unseen = workload.inputs[len(on_cpu.embeddings) :][: _MOST_CLEAN_INPUTS - COMPARED]
    clean = pa.concat_arrays([workload.inputs[:COMPARED], unseen])
    p_values = bundle.score(embed_for(plan.stage_seconds, backbone, clean, COMPARED)).p_value
    pair = bundle.score(on_cpu.compared).p_value, p_values[:COMPARED]
    agreement.check_answers(report, "a CPU's bundle gives the CPU's p-values", p_value=pair)
    alpha, rows = bundle.settings.alpha, on_cpu.reference_rows
    agreement.check_flagged(report, "a CPU's bundle flags alpha", p_values, alpha, rows)
