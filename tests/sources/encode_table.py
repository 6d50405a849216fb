"""Has MLServer's or KServe's own package encode a data frame. It opens no socket.

Runs in the environment of requirements-encoders.txt, with the arguments PEER, ROWS.json and
OUT.pickle. The two packages cannot be imported together.
"""

import json
import pickle
import sys
from pathlib import Path

import pandas as pd


def by_mlserver(frame):
    from mlserver.codecs import PandasCodec

    requests = (PandasCodec.encode_request(frame, use_bytes=each) for each in (False, True))
    return [request.model_dump_json().encode() for request in requests]


def by_kserve(frame):
    from kserve import InferInput, InferRequest
    from kserve.utils.numpy_codec import from_np_dtype

    def request(binary):
        inputs = []
        for name, column in frame.items():
            values = column.to_numpy()
            inputs.append(InferInput(name, [len(frame)], from_np_dtype(values.dtype)))
            inputs[-1].set_data_from_numpy(values, binary_data=binary)
        return InferRequest("m", inputs, parameters={"content_type": "pd"})

    protobuf = [request(binary).to_grpc().SerializeToString() for binary in (False, True)]
    return [request(True).to_rest()[0], *protobuf]


peer, rows, out = sys.argv[1:]
encode = {"mlserver": by_mlserver, "kserve": by_kserve}[peer]
frame = pd.DataFrame(json.loads(Path(rows).read_text()))
# MLServer's codec fails on a gap among strings.
frame = frame.fillna(dict.fromkeys(frame.select_dtypes(object), ""))
Path(out).write_bytes(pickle.dumps(encode(frame)))
