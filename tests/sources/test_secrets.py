"""On Ray, whose processes would inherit the server's environment."""

from contextlib import suppress

import psutil
import pytest

from testing.events import ENVIRONMENT, Growth, kserve, log, records

pytestmark = pytest.mark.slow


def test_no_secret_is_shown_or_passed_on(make_server, kafka):
    with make_server(kafka, backend="ray") as server:
        accepted, dead = (
            Growth(server, f"{name}_total", "m") for name in ("records", "dead_letters")
        )
        first, second = records(2, seed=1)
        server.results("m", "predictions", first)
        headers, body = kserve("request", "a", {"instances": [second["embedding"]]})
        server.http.post(
            "/v1/models/m/cloudevents",
            params={"token": ENVIRONMENT["CAUTIOUS_MONITOR_LOGGER_TOKEN"]},
            headers=headers,
            content=body,
        ).raise_for_status()
        log(server, "m", kserve("response", "a", {"predictions": [second["probabilities"]]}))
        kafka.send("predictions", b"{")
        for token in "hunter2-wrong", ENVIRONMENT["CAUTIOUS_MONITOR_TOKEN"]:
            refused = server.http.post(
                "/v1/alertmanager", headers={"authorization": f"Bearer {token}"}
            )
            assert refused.status_code in (401, 403)
        accepted.reaches(2)
        dead.reaches(1)

        texts = [server.http.get(path).text for path in ("/v1/models", "/metrics", "/openapi.json")]
        processes = server.descendants()
        for process in processes:
            with suppress(psutil.NoSuchProcess, psutil.ZombieProcess):
                texts += [*process.environ().values(), *process.cmdline()]
        assert any("RAY_USAGE_STATS_ENABLED" in process.environ() for process in processes)
        assert not [text for text in [*texts, server.output] if "hunter2" in text]
        files = [file for file in server.state.rglob("*") if file.is_file()]
        assert not [file for file in files if b"hunter2" in file.read_bytes()]
