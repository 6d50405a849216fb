"""A small model service that logs its predictions to a monitor, and abstains when unsure.

The model knows the digits 0 to 6, and its embedding is simply the 64 pixels. From a checkout:

    python examples/model_service.py /tmp/digits     # saves the monitor's bundle
    cautious-monitor serve /tmp/digits &
    uvicorn examples.model_service:app --port 8080

Then try the routes at http://127.0.0.1:8080/docs. MONITOR_URL names another monitor.
"""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import FastAPI
from pydantic import BaseModel, Field, FiniteFloat
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from cautious_monitor import Client, MonitorError, fit

ABSTAIN_BELOW = 0.8

pixels, digits = load_digits(n_class=7, return_X_y=True)
training, reference = slice(0, None, 2), slice(1, None, 2)
model = LogisticRegression(max_iter=1000).fit(pixels[training], digits[training])
monitor = Client(os.environ.get("MONITOR_URL", "127.0.0.1:8000"), "digits", timeout_seconds=1)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    with monitor:  # the flush at exit does not run when a signal ends the process
        yield


app = FastAPI(title="Digits", lifespan=lifespan)


class Picture(BaseModel):
    pixels: Annotated[list[FiniteFloat], Field(min_length=64, max_length=64)]


class Answer(BaseModel):
    id: str | None
    digit: int | None


class Feedback(BaseModel):
    id: str
    digit: int


@app.post("/predict")
async def predict(picture: Picture) -> Answer:
    """Always answers, and never waits for the monitor."""
    (probabilities,) = model.predict_proba([picture.pixels])
    id = monitor.log(embedding=picture.pixels, probabilities=probabilities)
    return Answer(id=id, digit=int(probabilities.argmax()))


@app.post("/predict-or-abstain")
async def predict_or_abstain(picture: Picture) -> Answer:
    """Gives no digit for a picture that is unlike the reference, or that the model doubts."""
    (probabilities,) = model.predict_proba([picture.pixels])
    try:
        result = await monitor.score_async(embedding=picture.pixels, probabilities=probabilities)
    except MonitorError:
        # Your choice: this service would rather answer unchecked than not at all.
        return Answer(id=None, digit=int(probabilities.argmax()))
    is_sure = result.cautious_confidence >= ABSTAIN_BELOW
    return Answer(id=result.id, digit=result.prediction if is_sure else None)


@app.post("/feedback", status_code=202)
async def feedback(truth: Feedback) -> None:
    """A digit that the model does not know counts as out-of-distribution."""
    monitor.label(truth.id, truth.digit)


if __name__ == "__main__":
    held_out = pixels[reference]
    bundle = fit(held_out, model.predict_proba(held_out), digits[reference], name="digits")
    bundle.save(sys.argv[1])
