"""The one place that starts Ray, or joins a cluster."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

import psutil

from cautious_monitor.cluster.heaps import share_heaps
from cautious_monitor.cluster.joining import check_address, explain_refusal
from cautious_monitor.cluster.private_ray import prepare_private_ray
from cautious_monitor.cluster.ray_folder import ray_folder
from cautious_monitor.config.ray_labels import spell_labels
from cautious_monitor.errors import DeploymentError, InputError

_SHUTDOWN_SECONDS = 1

# Ray reads these when it is imported, so nothing may import it before `running_ray` is entered.
_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run` it uploads the working folder
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or a call after the shutdown would start a plain Ray
    "RAY_IGNORE_UNHANDLED_ERRORS": "1",  # or a failed call is logged again for its unread bulk
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # the default from 2.56; earlier ones warn of that
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cluster:
    embedded: bool
    node_id: str
    """The node that this process, and so the state folder, is on."""
    cpus: float
    gpus: float
    """Both count only the nodes that have the labels."""
    labels: dict[str, str] = field(default_factory=dict)
    """The `label_selector` of every actor and task that need not be with the state folder."""


@contextmanager
def running_ray(
    address: str | None = None, labels: Mapping[str, str] | None = None
) -> Iterator[Cluster]:
    """With no address, starts a private Ray that makes no connection outside this machine.

    Call it on the main thread: Ray's processes end with the thread that started them.
    """
    if labels and address is None:
        raise InputError("setting ray_labels: chooses among a cluster's nodes, so set ray_address")
    os.environ.update(_ALWAYS)
    share_heaps()
    if address is None:
        options = prepare_private_ray()
    else:
        check_address(address)
        options = {}
    import ray

    with ExitStack() as cleanup:
        if address is None:
            options["_temp_dir"] = str(cleanup.enter_context(ray_folder()))
        earlier, started = _descendants(), set[psutil.Process]()
        cleanup.callback(_shut_down, earlier, started)
        try:
            ray.init(
                address or "local", logging_level=logging.ERROR, log_to_driver=False, **options
            )
        except Exception as error:
            action = f"join the Ray cluster at {address}" if address else "start Ray"
            raise DeploymentError(f"cannot {action}: {explain_refusal(error)}") from error
        started |= _descendants() - earlier  # a dead raylet's agents are no longer among them
        yield _survey(address is None, dict(labels or {}))


def _survey(embedded: bool, labels: dict[str, str]) -> Cluster:
    import ray

    here = ray.get_runtime_context().get_node_id()
    usable = {
        node["NodeID"]: node["Resources"]
        for node in ray.nodes()  # type: ignore[no-untyped-call]
        if node["Alive"] and labels.items() <= node["Labels"].items()
    }
    if not usable:
        log.warning(
            "no Ray node is labelled %s yet, so scorers will wait; nodes that join later are not "
            "counted, so set scorers.max and scorers.gpus to use all that they have",
            spell_labels(labels),
        )
    if here not in usable:
        log.info(
            "this node is not labelled %s, but aggregators and jobs run here, by the state folder",
            spell_labels(labels),
        )
    cpus, gpus = (sum(node.get(kind, 0) for node in usable.values()) for kind in ("CPU", "GPU"))
    return Cluster(embedded, here, cpus, gpus, labels)


def _descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def _shut_down(earlier: set[psutil.Process], started: set[psutil.Process]) -> None:
    """Ends every process that Ray started: some would outlive `ray.shutdown` by a minute."""
    import ray

    started |= _descendants() - earlier
    # It would wait for ever on a process that is stopped, but not on one that is dead.
    (timer := threading.Timer(_SHUTDOWN_SECONDS, _kill, [started])).start()
    ray.shutdown()
    timer.cancel()
    _kill(started)
    psutil.wait_procs(started, timeout=1)


def _kill(processes: set[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
