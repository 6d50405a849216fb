"""The baseline for `serving`: the same routes and batching, with no actor, window or journal."""

import gc
import socket
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import uvicorn
from threadpoolctl import threadpool_limits

from cautious_monitor import load
from cautious_monitor.config import Settings
from cautious_monitor.server.app import create_app
from cautious_monitor.serving import pipeline
from cautious_monitor.serving.scorer import Scorer
from cautious_monitor.storage.folder import ModelFolder


class LocalScorers:
    ready = 0  # one lane: there is nothing to overlap with

    def __init__(self, *_):
        pass

    async def score(self, records, bundle):
        return Scorer(bundle, None).score(records)


class NoAggregator(LocalScorers):
    async def call(self, method, scored, *_):
        return scored.scores


class LocalPipeline(pipeline.Pipeline):
    started = True


def main():
    threadpool_limits(1)
    pipeline.ScorerPool, pipeline.AggregatorLink = LocalScorers, NoAggregator
    bundle, settings = load(sys.argv[1]), Settings()
    with tempfile.TemporaryDirectory() as folder:
        local = LocalPipeline(bundle, ModelFolder(Path(folder)), settings, None, "", ())
        app = create_app(SimpleNamespace(settings=settings, pipelines={bundle.name: local}))
        gc.freeze()  # as `serve` does
        config = uvicorn.Config(app, access_log=False, log_level="error", proxy_headers=False)
        # Not its `fd` option, which takes the socket for a Unix one and leaves Nagle's delay on.
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[2]))])


if __name__ == "__main__":
    main()
