import pytest
from hypothesis import settings

import cautious_monitor
from testing.synthetic import task

pytest_plugins = ["testing.selection"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def toy_bundle(tmp_path_factory):
    """The folder of a bundle for the synthetic task. Its model is called `toy`."""
    folder = tmp_path_factory.mktemp("bundles") / "toy"
    cautious_monitor.fit(*task(1000, seed=0)).save(folder)
    return folder
