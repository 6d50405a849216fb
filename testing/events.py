"""Settings for a server with every source, and hand-made events for it."""

import json
import uuid

from testing.server import eventually
from testing.synthetic import task

GROUP = "cautious-monitor.m"
TOPICS = "predictions", "labels", "inputs", "outputs", "seldon", "results", "dead"
ENVIRONMENT = {
    "CAUTIOUS_MONITOR_TOKEN": "hunter2-use",
    "CAUTIOUS_MONITOR_ADMIN_TOKEN": "hunter2-admin",
    "CAUTIOUS_MONITOR_LOGGER_TOKEN": "hunter2-log",
    "CAUTIOUS_MONITOR_KAFKA__CLIENT__SASL_PASSWORD": "hunter2-kafka",
}
CONFIG = """
scorers.max = 1
windows.adaptive_g = false

[models.m]
events.segment_header = "X-Source"

[models.tight]
limits = { max_body_bytes = 2000000, max_request_records = 5000, max_padded_bytes = 352000 }
events = { wait_seconds = 3, fields = { embedding = "pooled", logits = "predictions" } }
windows.max_segments = 5
"""
KAFKA_CONFIG = """
[kafka]
brokers = "{brokers}"

[models.m.topics]
predictions = "predictions"
labels = "labels"
requests = "inputs"
responses = "outputs"
events = "seldon"
results = "results"
dead_letters = "dead"
"""


def records(count, seed, ood=False):
    embeddings, probabilities, _ = task(count, seed, ood)
    pairs = zip(embeddings.tolist(), probabilities.tolist(), strict=True)
    return [{"embedding": embedding, "probabilities": scores} for embedding, scores in pairs]


def kserve(kind, id, body, **attributes):
    """An event's headers and body."""
    attributes = {"id": id, "component": "predictor", "endpoint": ""} | attributes
    return _event(f"org.kubeflow.serving.inference.{kind}", body, attributes)


def seldon(kind, id, body, **attributes):
    attributes = {"id": str(uuid.uuid4()), "requestid": id, "modelid": "classifier"} | attributes
    middle = "" if kind == "feedback" else "inference."
    return _event(f"io.seldon.serving.{middle}{kind}", body, attributes)


def _event(type, body, attributes):
    attributes |= {"type": type, "specversion": "1.0", "source": "pod", "namespace": "default"}
    headers = {f"ce-{name}": value for name, value in attributes.items()}
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return headers | {"content-type": "application/json"}, body


def log(server, model, event):
    headers, body = event
    return server.http.post(f"/v1/models/{model}/cloudevents", headers=headers, content=body)


class Growth:
    """How much a metric has grown since this was made."""

    def __init__(self, server, name, model, **labels):
        self._read = lambda: server.metric(name, model, **labels) or 0
        self._start = self._read()

    def __call__(self):
        return self._read() - self._start

    def reaches(self, expected):
        eventually(lambda: self() >= expected, seconds=120)
        assert self() == expected
