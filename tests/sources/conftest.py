import pytest

from cautious_monitor import fit
from testing.events import CONFIG, ENVIRONMENT, KAFKA_CONFIG, TOPICS
from testing.prerequisites import require_module
from testing.server import Server
from testing.synthetic import task


@pytest.fixture(scope="session")
def bundle():
    return fit(*task(1000, seed=0), name="m", classes=["a", "b", "c"])


@pytest.fixture(scope="session")
def make_kafka():
    require_module("confluent_kafka")
    from testing.mock_kafka import MockKafka

    return lambda: MockKafka(*TOPICS)


@pytest.fixture(scope="session")
def make_server(bundle, tmp_path_factory):
    """Makes a server of the models `m` and `tight`, with a state of its own."""
    bundles = tmp_path_factory.mktemp("bundles")
    bundle.save(bundles / "m")
    fit(*task(1000, seed=0), name="tight").save(bundles / "tight")

    def make_server(kafka=None, backend="local"):
        return Server(
            tmp_path_factory.mktemp("sources"),
            bundles / "m",
            bundles / "tight",
            config=CONFIG + (KAFKA_CONFIG.format(brokers=kafka.address) if kafka else ""),
            env=ENVIRONMENT,
            backend=backend,
        )

    return make_server


@pytest.fixture
def kafka(make_kafka):
    return make_kafka()


@pytest.fixture
def server(make_server):
    with make_server() as server:
        yield server
