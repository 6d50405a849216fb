"""One server for all these tests, as a start is dear. They count by difference."""

import pytest

from cautious_monitor import fit
from testing.events import CONFIG, ENVIRONMENT, TOPICS
from testing.prerequisites import require_module
from testing.server import Server
from testing.synthetic import task


@pytest.fixture(scope="package")
def bundle():
    return fit(*task(1000, seed=0), name="m", classes=["a", "b", "c"])


@pytest.fixture(scope="package")
def kafka():
    require_module("confluent_kafka")
    from testing.mock_kafka import MockKafka

    return MockKafka(*TOPICS)


@pytest.fixture(scope="package")
def server(bundle, kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("doors")
    bundle.save(folder / "m")
    fit(*task(1000, seed=0), name="tight").save(folder / "tight")
    config = CONFIG.format(brokers=kafka.address)
    with Server(folder, folder / "m", folder / "tight", config=config, env=ENVIRONMENT) as server:
        yield server
