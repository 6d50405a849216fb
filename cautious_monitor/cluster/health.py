"""Whether Ray's own processes still answer. Calls between actors go on for a while without them."""

import socket
from collections.abc import Sequence
from pathlib import Path

from cautious_monitor.errors import DeploymentError, RetryLaterError

_CONNECT_SECONDS = 0.5
_WAIT_SECONDS = 0.25
# HTTP/2's preface and empty settings. Any gRPC server answers them, with no token.
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\4\0\0\0\0\0"


class Probe:
    """Asks one process directly, because Ray's client blocks for minutes on one that is stopped."""

    def __init__(self, name: str, host: str, port: int) -> None:
        self._name = name
        # Looked up once, since a name server that hangs would hold up every check.
        ip = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][4][0]
        self._address = str(ip), port
        self._asking: socket.socket | None = None

    def check(self) -> None:
        """A question stays open from one check to the next, so that a slow answer counts too."""
        try:
            if self._asking is None:
                self._asking = socket.create_connection(self._address, _CONNECT_SECONDS)
                self._asking.settimeout(_WAIT_SECONDS)
                self._asking.sendall(_GREETING)
            self._asking.recv(1024)
        except TimeoutError:
            raise RetryLaterError(f"{self._name} does not answer") from None
        except ConnectionRefusedError:
            raise DeploymentError(f"{self._name} has died") from None
        except OSError:  # such as too many open files here, which says nothing about Ray
            pass
        if self._asking is not None:
            self._asking.close()
            self._asking = None


class RayHealth:
    """`files` are those in Ray's temporary folder without which no new worker can start."""

    def __init__(self, probes: Sequence[Probe], files: Sequence[Path]) -> None:
        self._probes = probes
        self._files = files

    def check(self) -> None:
        """Raises RetryLaterError while Ray does not answer, and DeploymentError if it is gone."""
        for probe in self._probes:
            probe.check()
        for file in self._files:
            if not file.exists():
                raise DeploymentError(f"{file} has been deleted, and Ray needs it")


def cluster_health() -> RayHealth:
    """Of this node and the head. When another node dies, only its scorers have to be replaced."""
    import ray

    context = ray.get_runtime_context()
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    node = next(node for node in nodes if node["NodeID"] == context.get_node_id())
    host, _, port = context.gcs_address.rpartition(":")
    probes = (
        Probe("Ray's GCS", host.strip("[]"), int(port)),
        Probe("Ray's raylet", node["NodeManagerAddress"], node["NodeManagerPort"]),
    )
    sockets = [Path(node[name]) for name in ("RayletSocketName", "ObjectStoreSocketName")]
    files = [*sockets, sockets[0].parents[1] / "logs"]
    return RayHealth(probes, [file for file in files if file.exists()])
