"""Models come and go beside one that is busy. Run as a script, it does so on Ray."""

import asyncio
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest

from cautious_monitor.config import Settings
from cautious_monitor.errors import DeploymentError, RetryLaterError
from cautious_monitor.server.run import on_ray
from cautious_monitor.serving.local import LocalBackend
from cautious_monitor.serving.models import Models
from testing.aggregation import bundle
from testing.synthetic import task_table

BUNDLES = {name: replace(bundle(), name=name) for name in ("steady", "passing", "damaged")}


def tell(backend, state):
    settings = Settings(scorers={"max": 1})
    running = on_ray([bundle()], settings) if backend == "ray" else nullcontext(LocalBackend())
    with running as backend:
        asyncio.run(_story(settings, state, backend))


async def _story(settings, state, backend):
    models = Models(settings, state, backend, lambda model: [])
    await models.add(BUNDLES["steady"]).wait()
    steady, answered = models.by_name["steady"], []

    async def keep_sending():
        while True:
            answered.append(await steady.add_records(task_table(10, seed=len(answered))))
            await asyncio.sleep(0.01)

    sending = asyncio.create_task(keep_sending())
    started = models.add(BUNDLES["passing"])
    passing = models.by_name["passing"]
    with pytest.raises(RetryLaterError, match="still starting"):
        await passing.add_records(task_table(1, seed=0))
    await started.wait()

    # Too large to share a batch, so that most are still queued when the model is removed.
    in_hand = [asyncio.create_task(passing.add_records(task_table(700, s))) for s in range(8)]
    await asyncio.sleep(0)
    await models.remove("passing")
    assert [task.result()["error"].null_count for task in in_hand] == [700] * 8
    with pytest.raises(RetryLaterError, match="stopping"):
        await passing.add_records(task_table(1, seed=0))
    await models.add(BUNDLES["passing"]).wait()
    assert models.by_name["passing"].status().snapshot.counters.records == 5600

    (state / "models" / "damaged").mkdir()
    (state / "models" / "damaged" / "journal.sqlite").write_text("junk" * 999)
    with pytest.raises(DeploymentError, match="damaged"):
        models.add(BUNDLES["damaged"])
    assert list(models.by_name) == ["steady", "passing"]

    assert not sending.done()
    count = len(answered)
    assert (await steady.current_status()).snapshot.counters.records >= 10 * count > 0
    sending.cancel()
    await models.stop()
    assert (models.by_name, models.failure.done()) == ({}, False)


def test_models_come_and_go_on_the_local_back_end(tmp_path):
    tell("local", tmp_path)


@pytest.mark.slow
def test_models_come_and_go_on_ray(tmp_path):
    """In a process of its own, since Ray has to be prepared before it is imported."""
    subprocess.run([sys.executable, "-m", __name__, tmp_path], check=True, timeout=240)


if __name__ == "__main__":
    tell("ray", Path(sys.argv[1]))
