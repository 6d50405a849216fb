"""`make check-manifests`. With CRDS set to the operators' CRDs, it runs on a real API server."""

import os
import select
import shutil
import socket
from pathlib import Path

import pytest

from cautious_monitor.errors import InputError
from deploy.check_manifests import applied, definitions_in, install, pods
from deploy.control_plane import control_plane
from deploy.services import SHIPPED
from testing.server import eventually
from tests.deploy.test_manifests import MANIFESTS

HEAD, WORKERS = "Pod/cautious-monitor-ray-head", "Pod/cautious-monitor-ray-workers-1"
CLUSTER = "RayCluster/cautious-monitor-ray"
CONFINED = """
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}"""


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    # CI has neither the servers nor the CRDs, so this skips there too.
    if not (folder := os.environ.get("CRDS")):
        pytest.skip("needs kube-apiserver and etcd, and a folder of CRDs in CRDS")
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as kubectl:
        install(kubectl, definitions_in(Path(folder)))
        yield kubectl


def refusals(kubectl, folder, file, old, new):
    """Applies a copy of the shipped manifests, with one change, in a namespace of its own."""
    shutil.copytree(SHIPPED.parent / "dashboards", folder / "dashboards")
    copy = shutil.copytree(SHIPPED / "kubernetes", folder / "deploy" / "kubernetes")
    namespace = folder.name.replace("_", "-")
    for name, before, after in (
        (file, old, new),
        ("kustomization.yaml", "namespace: cautious-monitor", f"namespace: {namespace}"),
    ):
        text = (copy / name).read_text()
        assert before in text
        (copy / name).write_text(text.replace(before, after, 1))
    return {name: refusal for name, refusal in applied(kubectl, copy) if refusal}


@pytest.mark.slow
def test_the_shipped_manifests_are_accepted_and_the_head_names_its_settings(kubectl):
    found = dict(applied(kubectl, SHIPPED / "kubernetes"))
    assert {CLUSTER, HEAD, WORKERS} < found.keys()
    assert set(found.values()) == {None}
    name = "--output=jsonpath={.spec.volumes[*].configMap.name}"
    assert f"ConfigMap/{kubectl('get', HEAD, '--namespace=cautious-monitor', name).stdout}" in found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "refused", "reason"),
    [
        ("service.yaml", "targetPort", "targetPrt", "Service/cautious-monitor", "targetPrt"),
        ("ray-cluster.yaml", "upgradeStrategy", "upgradeStratgy", CLUSTER, "upgradeStratgy"),
        ("ray-cluster.yaml", CONFINED, "\n" + 16 * " " + "privileged: true", WORKERS, "privileged"),
        ("ray-cluster.yaml", "runAsUser: 10001", "runAsUser: 0", HEAD, "runAsUser=0"),
        ("ray-cluster.yaml", "{drop: [ALL]}", "{}", HEAD, '"autoscaler" must set'),
    ],
    ids=["misspelt", "misspelt in a CRD", "privileged", "root", "autoscaler"],
)
def test_one_fault_refuses_its_object_alone(kubectl, tmp_path, file, old, new, refused, reason):
    found = refusals(kubectl, tmp_path, file, old, new)
    assert list(found) == [refused]
    assert reason in found[refused]


@pytest.mark.slow
def test_the_server_calls_no_webhook(kubectl):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}
        webhook = {
            "name": "recorder.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{listener.getsockname()[1]}"},
            "rules": [rule | {"operations": ["CREATE"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        configuration = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "recorder"},
            "webhooks": [webhook],
        }
        assert kubectl("apply", given=configuration).returncode == 0
        create = "create", "secret", "generic", "any", "--dry-run=server"
        eventually(lambda: "failed calling webhook" in kubectl(*create).stderr)
        assert select.select([listener], [], [], 0)[0] == []


def test_each_group_makes_a_pod_and_the_autoscaler_joins_the_heads():
    made = pods(MANIFESTS["RayCluster"])
    names = [[container["name"] for container in pod["spec"]["containers"]] for pod in made]
    assert names == [["monitor", "autoscaler"], ["scorers"]]


@pytest.mark.parametrize(
    ("text", "message"), [("kind: Pod\n---\n[1]", "no YAML file in"), ("a: [", "cannot read")]
)
def test_a_folder_without_crds_is_an_error(tmp_path, text, message):
    (tmp_path / "other.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        definitions_in(tmp_path)
