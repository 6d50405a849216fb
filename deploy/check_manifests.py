"""Applies the manifests to a real kube-apiserver and etcd, which it starts on loopback.

An unknown field is an error, and every pod must meet the `restricted` standard.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from cautious_monitor.errors import InputError, MonitorError
from deploy.control_plane import Kubectl, control_plane
from deploy.services import SHIPPED
from deploy.validate import documents, parsed

_INSTALL_SECONDS = 120
# `enforce` judges pods alone. `warn` also judges the templates in Deployments and Jobs.
_RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m deploy.check_manifests", description=__doc__)
    parser.add_argument(
        "--crds", type=Path, required=True, help="a folder with the operators' CRDs, as YAML"
    )
    parser.add_argument(
        "--manifests",
        type=Path,
        default=SHIPPED / "kubernetes",
        help="a folder with a kustomization.yaml; by default, the shipped one",
    )
    options = parser.parse_args()
    definitions, failed = definitions_in(options.crds), False
    with (
        tempfile.TemporaryDirectory(prefix="cautious-monitor-kubernetes-") as folder,
        control_plane(Path(folder)) as kubectl,
    ):
        install(kubectl, definitions)
        for name, refusal in applied(kubectl, options.manifests):
            print(f"{name}: {refusal or 'accepted'}", flush=True)
            failed |= bool(refusal)
    return int(failed)


def definitions_in(folder: Path) -> list[Any]:
    try:
        found = documents(*sorted([*folder.rglob("*.yaml"), *folder.rglob("*.yml")]))
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"cannot read the CRDs in {folder}: {error}") from None
    mappings = (each for each in found if isinstance(each, dict))
    definitions = [each for each in mappings if each.get("kind") == "CustomResourceDefinition"]
    if not definitions:
        raise InputError(f"no YAML file in {folder} holds a CustomResourceDefinition")
    return definitions


def install(kubectl: Kubectl, definitions: list[Any]) -> None:
    for definition in definitions:
        definition.get("spec", {}).pop("conversion", None)  # a webhook, which is not here to call
        # Client-side apply copies an object into an annotation, and KubeRay's is too large.
        _output(kubectl("apply", "--server-side", given=definition))
    # `kubectl wait` fails at once on a CRD that has no status yet.
    kinds = ",".join(definition["metadata"]["name"] for definition in definitions)
    deadline = time.monotonic() + _INSTALL_SECONDS
    while (reply := kubectl("get", kinds)).returncode and time.monotonic() < deadline:
        time.sleep(0.5)
    _output(reply)


def applied(kubectl: Kubectl, folder: Path) -> Iterator[tuple[str, str | None]]:
    """Each object's kind and name, and the server's refusal if there was one."""
    manifests = parsed(_output(kubectl("kustomize", str(folder.resolve()))))
    if not manifests:
        raise InputError(f"the kustomization in {folder} makes nothing")
    manifests += [pod for each in manifests if each["kind"] == "RayCluster" for pod in pods(each)]
    for name in {each["metadata"].get("namespace", "default") for each in manifests}:
        metadata = {"name": name, "labels": _RESTRICTED}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        _output(kubectl("apply", "--server-side", given=namespace))
    for each in manifests:
        if each["kind"] == "Namespace":  # its own labels must not loosen the standard
            each["metadata"]["labels"] = each["metadata"].get("labels", {}) | _RESTRICTED
        reply = kubectl("apply", "--validate=strict", "--warnings-as-errors", given=each)
        refusal = _refusal(reply) if reply.returncode else None
        yield f"{each['kind']}/{each['metadata']['name']}", refusal


def pods(cluster: Any) -> Iterator[Any]:
    """A pod for each group. The server does not look into a RayCluster's templates itself."""
    spec, namespace = cluster.get("spec", {}), cluster["metadata"].get("namespace", "default")
    groups = [spec.get("headGroupSpec", {}), *spec.get("workerGroupSpecs", [])]
    for number, group in enumerate(groups):
        template = group.get("template", {})
        name = f"{cluster['metadata']['name']}-{f'workers-{number}' if number else 'head'}"
        pod = template.get("spec", {})
        if number == 0 and spec.get("enableInTreeAutoscaling"):
            pod = _with_autoscaler(pod, spec.get("autoscalerOptions", {}))
        metadata = template.get("metadata", {}) | {"name": name, "namespace": namespace}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}


def _with_autoscaler(pod: Any, options: Any) -> Any:
    """KubeRay adds an account, and a container that lacks the head's security context."""
    shared = ("env", "envFrom", "resources", "securityContext", "volumeMounts")
    container = {"name": "autoscaler", "image": "ray"}
    container |= {key: options[key] for key in shared if key in options}
    containers = [*pod.get("containers", []), container]
    return {"serviceAccountName": "autoscaler"} | pod | {"containers": containers}


def _output(reply: subprocess.CompletedProcess[str]) -> str:
    if reply.returncode:
        raise InputError(f"kubectl {reply.args[1]} failed: {_refusal(reply)}")
    return reply.stdout


def _refusal(reply: subprocess.CompletedProcess[str]) -> str:
    return " ".join(reply.stderr.split()) or f"kubectl ended with status {reply.returncode}"


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
    except MonitorError as error:
        sys.exit(f"error: {error}")
