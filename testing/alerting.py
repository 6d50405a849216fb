"""Real Prometheus and Alertmanager on loopback, with a receiver that keeps what it is sent."""

import json
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from deploy import services
from deploy.programs import free_ports
from testing.prerequisites import require_program
from testing.slow import require_mark


class Receiver(ThreadingHTTPServer):
    """A webhook. Each of `alerts` also has the time it was `received`, and the `authorization`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.alerts = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def delivered(self, name, status="firing", **labels):
        """The first such alert, or None."""
        wanted = {"alertname": name, **labels}.items()
        found = (a for a in self.alerts if a["status"] == status and wanted <= a["labels"].items())
        return next(found, None)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        group = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        added = {"received": time.time(), "authorization": self.headers["Authorization"]}
        self.server.alerts += [alert | added for alert in group["alerts"]]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Alerting:
    """Use it in a `with` block. The monitor need not be up yet.

    People's alerts go to `on_call`, a Receiver. Drift also calls the monitor's webhook, or
    `refit_url`. `wiring` takes that, `token`, `admin_token` and the rest of services.Wiring.
    """

    def __init__(self, folder, monitor_url, speedup=30, **wiring):
        require_mark("Prometheus")
        require_program("prometheus")
        require_program("prometheus-alertmanager")
        self._folder = Path(folder)
        self._monitor_url = monitor_url
        self._wiring = wiring | {"speedup": speedup}

    def __enter__(self):
        with ExitStack() as stack:
            self.on_call = stack.enter_context(Receiver())
            wiring = services.Wiring(
                self._monitor_url, *free_ports(2), on_call_url=self.on_call.url, **self._wiring
            )
            stack.enter_context(services.alertmanager(self._folder / "alertmanager", wiring))
            url = stack.enter_context(services.prometheus(self._folder / "prometheus", wiring))
            self.http = stack.enter_context(httpx.Client(base_url=url, timeout=60, trust_env=False))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def query(self, expression):
        """Each series now, as (labels, value)."""
        reply = self.http.post("/api/v1/query", data={"query": expression})
        assert reply.status_code == 200, (expression, reply.text)
        return [(s["metric"], float(s["value"][1])) for s in reply.json()["data"]["result"]]

    def active(self, state="firing"):
        """The names of the alerts that Prometheus has in that state: firing or pending."""
        alerts = self.http.get("/api/v1/alerts").json()["data"]["alerts"]
        return {alert["labels"]["alertname"] for alert in alerts if alert["state"] == state}
