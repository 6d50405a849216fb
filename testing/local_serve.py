"""The real command line, with `serve` on the local back end: quick to start, with no Ray."""

from contextlib import nullcontext
from functools import partial

from cautious_monitor.cli.app import main
from cautious_monitor.server import run
from cautious_monitor.serving.local import LocalBackend


def local_backend(bundles, settings):
    return nullcontext(LocalBackend(settings.allow_code))


if __name__ == "__main__":
    run.serve = partial(run.serve, running_backend=local_backend)
    main()
