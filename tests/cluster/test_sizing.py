from types import SimpleNamespace

import pytest

from cautious_monitor.cluster.sizing import Demand, Share, Shares, check_device, share_of
from cautious_monitor.cluster.start import Cluster
from cautious_monitor.config import ScorerSettings
from cautious_monitor.errors import InputError


@pytest.mark.parametrize(
    ("gpus", "settings", "models", "expected"),
    [
        (0, {}, 1, Share(16, 1, 0)),
        (0, {"cpus": 4}, 2, Share(2, 4, 0)),
        (0, {}, 20, Share(1, 1, 0)),
        (4, {}, 2, Share(2, 1, 1)),
        (1, {}, 3, Share(1, 1, 0.333)),
        (2, {"max": 4}, 1, Share(4, 1, 0.5)),
        (2, {"gpus": 0.25}, 1, Share(8, 1, 0.25)),
        (2, {"gpus": 0}, 1, Share(16, 1, 0)),
    ],
)
def test_backbones_share_the_cluster_without_oversubscribing_it(gpus, settings, models, expected):
    cluster = Cluster(embedded=False, node_id="", cpus=16, gpus=gpus)
    assert share_of(cluster, ScorerSettings(**settings), models, models, True) == expected


def test_only_a_backbone_takes_a_gpu_and_only_one_that_exists():
    cluster, settings = Cluster(embedded=True, node_id="", cpus=2, gpus=0), ScorerSettings(gpus=1)
    assert share_of(cluster, settings, 1, 0, has_backbone=False) == Share(2, 0, 0)
    with pytest.raises(InputError, match="Ray finds 0"):
        share_of(cluster, settings, 1, 1, has_backbone=True)


def test_a_model_that_gains_a_backbone_gets_a_gpu_and_the_others_make_room():
    def bundle(name, backbone):
        return SimpleNamespace(name=name, backbone=backbone)

    seeing, plain = bundle("a", {"spec": "timm:x"}), bundle("b", None)
    shares = Shares(Cluster(embedded=True, node_id="", cpus=8, gpus=1), [seeing, plain])
    claims = seeing, plain, bundle("b", {"spec": "hf:y"}), seeing, plain
    assert [shares.claim(each, ScorerSettings()).gpus for each in claims] == [1, 0, 0.5, 0.5, 0.5]


def test_a_gpu_is_never_left_unused_in_silence(caplog):
    bundle = SimpleNamespace(name="m", backbone={"spec": "timm:x"})
    check_device("cuda:0", bundle, Share(1, 0, gpus=1), ScorerSettings(gpus=1))
    check_device("cpu", bundle, Share(1, 0, gpus=0), ScorerSettings())
    assert not caplog.text
    check_device("cpu", bundle, Share(1, 0, gpus=1), ScorerSettings())
    assert "'m' runs on the CPU" in caplog.text
    with pytest.raises(InputError, match="given a GPU, but torch finds none"):
        check_device("cpu", bundle, Share(1, 0, gpus=1), ScorerSettings(gpus=1))


def test_only_a_lasting_backlog_adds_a_scorer_and_one_at_a_time():
    demand = Demand(idle_seconds=10)
    backlog = [True, True, False, True, True, True]
    assert [demand.change(1, waiting, 1, 0, 0) for waiting in backlog] == [0, 0, 0, 0, 0, 1]
    assert [demand.change(1, True, 1, 1, 0) for _ in range(5)] == [0] * 5


def test_a_scorer_goes_once_the_rest_would_be_half_idle():
    demand = Demand(idle_seconds=10)
    assert [demand.change(0.9, False, 2, 0, now) for now in (0, 20)] == [0, 0]
    assert [demand.change(0.4, False, 2, 0, now) for now in (21, 30, 31)] == [0, 0, -1]
