"""Has KServe's package and the CloudEvents SDK encode records. It opens no socket.

Runs in the environment of requirements-encoders.txt, with the arguments RECORDS.npz and OUT.pickle.
"""

import gzip
import json
import pickle
import sys
from pathlib import Path

import numpy as np
from cloudevents.conversion import to_binary, to_structured
from cloudevents.http import CloudEvent
from kserve import InferInput, InferOutput, InferRequest, InferResponse
from kserve.protocol.infer_type import RequestedOutput

BATCH = 100
records = dict(np.load(sys.argv[1]))
embeddings, probabilities = records["embedding"], records["probabilities"]


def pair(id, embedding, probabilities, binary):
    given = InferInput("embedding", list(embedding.shape), "FP32")
    given.set_data_from_numpy(embedding, binary_data=binary)
    words = InferInput("unused", [2], "BYTES")
    words.set_data_from_numpy(np.array(["é", "}"], object), binary_data=binary)
    answer = InferOutput("probabilities", list(probabilities.shape), "FP64")
    answer.set_data_from_numpy(probabilities, binary_data=binary)
    wanted = [RequestedOutput("probabilities", {"binary_data": binary})]
    return (
        InferRequest("m", [words, given], id, request_outputs=wanted),
        InferResponse(id, "m", [answer], use_binary_outputs=binary, requested_outputs=wanted),
    )


encoded = {}
for start in range(0, len(embeddings), BATCH):
    arrays = embeddings[start:][:BATCH], probabilities[start:][:BATCH]
    for source, binary in ("v2", False), ("binary", True), ("structured", False):
        id = f"{source}-{start}"
        for kind, half in zip(("request", "response"), pair(id, *arrays, binary), strict=True):
            body, json_bytes = half.to_rest()
            assert (json_bytes is not None) == binary
            attributes = {
                "type": f"org.kubeflow.serving.inference.{kind}",
                "id": id,
                "source": "m-predictor-0",
                "component": "predictor",
                "metadata": json.dumps({"X-Source": [source]}),
            }
            event = CloudEvent(attributes, gzip.compress(body) if binary else body)
            convert = to_structured if source == "structured" else to_binary
            encoded.setdefault(source, []).append(convert(event))
    for source, binary in ("protobuf", False), ("raw-protobuf", True):
        id = f"{source}-{start}"
        for topic, half in zip(("inputs", "outputs"), pair(id, *arrays, binary), strict=True):
            headers = {"x-request-id": id, "pipeline": "p", "x-source": source}
            message = topic, half.to_grpc().SerializeToString(), f"0.p.{id}", headers
            encoded.setdefault(source, []).append(message)
Path(sys.argv[2]).write_bytes(pickle.dumps(encoded))
