"""How many scorers a model may have, and what each one asks of Ray."""

import logging
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from cautious_monitor.cluster.start import Cluster
from cautious_monitor.config import ScorerSettings
from cautious_monitor.errors import InputError
from cautious_monitor.scoring.bundle import Bundle

_BACKLOG_CHECKS = 3
_BUSY = 0.85
_SURPLUS_BELOW = 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Share:
    """One model's part of the cluster."""

    max_scorers: int
    cpus: float
    """Of each scorer. An embedded Ray reserves none, so that any number of models fits."""
    gpus: float


def share_of(
    cluster: Cluster, settings: ScorerSettings, models: int, backbones: int, has_backbone: bool
) -> Share:
    """`models` are served together, and `backbones` of them have a backbone."""
    gpus, room = settings.gpus or 0, cluster.cpus / (settings.cpus * models)
    if not has_backbone:
        gpus = 0
    elif settings.gpus is None and cluster.gpus:
        most = settings.max or max(settings.min, int(cluster.gpus / backbones))
        gpus = math.floor(1000 / math.ceil(most * backbones / cluster.gpus)) / 1000
        room = most
    elif gpus:
        if gpus > 1 and not float(gpus).is_integer():
            raise InputError(f"setting scorers.gpus: is {gpus}, but above 1 it must be whole")
        if cluster.embedded and gpus > cluster.gpus:
            raise InputError(f"setting scorers.gpus: is {gpus}, but Ray finds {cluster.gpus:g}")
        room = min(room, cluster.gpus / (gpus * backbones))
    most = settings.max or max(settings.min, int(room))
    return Share(most, 0 if cluster.embedded else settings.cpus, gpus)


def check_device(device: str, bundle: Bundle, share: Share, settings: ScorerSettings) -> None:
    """A GPU that the settings ask for must be used. One that was merely there need not be."""
    if share.gpus and bundle.backbone and device == "cpu":
        fault = "a scorer was given a GPU, but torch finds none; check the driver and torch's build"
        if settings.gpus:
            raise InputError(f"{fault}, or set scorers.gpus to 0")
        log.warning("%r runs on the CPU: %s", bundle.name, fault)


class Shares:
    """Shares the cluster out among the models of one server."""

    def __init__(self, cluster: Cluster, bundles: Sequence[Bundle]) -> None:
        self._cluster = cluster
        self._models = len(bundles)
        self._with_backbone = {bundle.name for bundle in bundles if bundle.backbone}

    def claim(self, bundle: Bundle, settings: ScorerSettings) -> Share:
        """A model that gains a backbone counts as having one from then on, and others get less."""
        names = self._with_backbone | {bundle.name} if bundle.backbone else self._with_backbone
        share = share_of(self._cluster, settings, self._models, len(names), bundle.name in names)
        self._with_backbone = names
        return share


class Demand:
    """Says, from regular checks of the load, when to add a scorer and when to stop one."""

    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._backlogged: deque[bool] = deque(maxlen=_BACKLOG_CHECKS)
        self._surplus_since: float | None = None

    def change(self, busy: float, waiting: bool, ready: int, starting: int, now: float) -> int:
        """+1, -1 or 0. `busy` is the mean number of scorers at work since the last check."""
        backlogged = waiting and busy >= _BUSY * ready
        self._backlogged.append(backlogged and not starting)
        if sum(self._backlogged) == _BACKLOG_CHECKS:
            self._backlogged.clear()
            return 1
        if backlogged or busy > _SURPLUS_BELOW * (ready + starting - 1):
            self._surplus_since = None
        elif self._surplus_since is None:
            self._surplus_since = now
        elif now - self._surplus_since >= self._idle_seconds:
            self._surplus_since = None
            return -1
        return 0
