"""The peer's end of a `Peer`: a line of JSON in, a line of JSON out."""

import json
import os
import sys
from importlib.metadata import version

import numpy as np


def answer_calls(driver, distribution):
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what the peer prints must not pass for a reply
    print(json.dumps(f"{distribution} {version(distribution)}"), file=replies)
    for line in sys.stdin:
        call = json.loads(line)
        with np.load(call["arrays"]) as arrays:
            arguments = call["values"] | dict(arrays)
        print(json.dumps(getattr(driver, call["method"])(**arguments)), file=replies)
