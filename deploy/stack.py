"""The demo, watched by the installed Prometheus and Alertmanager, all on loopback."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from cautious_monitor.errors import MonitorError
from deploy.services import Wiring, alertmanager, prometheus


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m deploy.stack", description=__doc__)
    parser.add_argument("--port", type=_port, default=8000, help="the monitor's")
    parser.add_argument("--prometheus-port", type=_port, default=9090)
    parser.add_argument("--alertmanager-port", type=_port, default=9093)
    parser.add_argument("--once", action="store_true", help="exit when the demo's story ends")
    options = parser.parse_args()
    wiring = Wiring(
        f"http://127.0.0.1:{options.port}",
        options.prometheus_port,
        options.alertmanager_port,
        token=os.environ.get("CAUTIOUS_MONITOR_TOKEN") or Wiring.token,
        admin_token=os.environ.get("CAUTIOUS_MONITOR_ADMIN_TOKEN") or Wiring.admin_token,
    )
    demo = [sys.executable, "-m", "cautious_monitor", "demo", "--host", "127.0.0.1"]
    demo += ["--port", str(options.port), *["--once"] * options.once]
    with (
        tempfile.TemporaryDirectory(prefix="cautious-monitor-stack-") as folder,
        alertmanager(Path(folder, "alertmanager"), wiring) as alertmanager_url,
        prometheus(Path(folder, "prometheus"), wiring) as prometheus_url,
    ):
        print(f"Status page   {wiring.monitor_url}/ (once the demo is serving)")
        print(f"Prometheus    {prometheus_url}/alerts")
        print(f"Alertmanager  {alertmanager_url}/\n", flush=True)
        # In a session of its own, the demo gets each signal once: from here.
        with subprocess.Popen(demo, start_new_session=True) as process:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, lambda *_: process.terminate())
            return process.wait()


def _port(text: str) -> int:
    if not (text.isdigit() and 0 < int(text) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is no port from 1 to 65535")
    return int(text)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
    except MonitorError as error:
        hint = "--prometheus-port and --alertmanager-port choose other ports"
        sys.exit(f"error: {error}" + (f"\n{hint}" if "already in use" in str(error) else ""))
