"""Has MLServer's own Kafka handler answer requests, and keeps both. It opens no socket.

Runs in the environment of requirements-encoders.txt, with the arguments RECORDS.npz and OUT.pickle.
"""

import asyncio
import pickle
import sys
from pathlib import Path

import numpy as np
from mlserver import MLModel, ModelSettings, Settings
from mlserver.codecs import NumpyCodec
from mlserver.handlers import DataPlane
from mlserver.kafka.handlers import KafkaHandlers
from mlserver.kafka.message import KafkaMessage
from mlserver.registry import MultiModelRegistry
from mlserver.types import InferenceRequest, InferenceResponse

BATCH = 100
records = dict(np.load(sys.argv[1]))
embeddings, probabilities = records["embedding"], records["probabilities"]


class Model(MLModel):
    async def predict(self, payload):
        start = int(payload.id.rpartition("-")[2])
        output = NumpyCodec.encode_output("probabilities", probabilities[start:][:BATCH])
        return InferenceResponse(model_name=self.name, outputs=[output])


async def encoded():
    registry = MultiModelRegistry()
    for name in "m", "another":
        await registry.load(ModelSettings(name=name, implementation=Model))
    server = KafkaHandlers(DataPlane(Settings(parallel_workers=0), registry))
    messages = []
    for start in range(0, len(embeddings), BATCH):
        for name, source in ("m", "mlserver"), ("another", "not-ours"):
            inputs = [NumpyCodec.encode_input("embedding", embeddings[start:][:BATCH])]
            headers = {"mlserver-model": name, "x-source": source}
            request = KafkaMessage.from_types(
                f"{source}-{start}", InferenceRequest(id="overridden", inputs=inputs), headers
            )
            for topic, half in ("inputs", request), ("outputs", await server.infer(request)):
                messages.append((topic, half.encoded_value, half.encoded_key, half.encoded_headers))
    return {"mlserver": messages}


Path(sys.argv[2]).write_bytes(pickle.dumps(asyncio.run(encoded())))
