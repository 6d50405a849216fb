"""What all backbones share: batches that shrink when memory runs out, and checked outputs."""

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import torch

from cautious_monitor.arrays import finite_rows
from cautious_monitor.backbones.backbone import Embedded
from cautious_monitor.backbones.runtime import Runtime, is_out_of_memory
from cautious_monitor.errors import InputError, RetryLaterError
from cautious_monitor.records import RawInput, Refusal
from cautious_monitor.records.refusals import Faults

# More chances for an input that the network failed on, in case it fails now and then on any.
_RETRIES = 3

_log = logging.getLogger(__name__)

T = TypeVar("T")
Output = tuple[torch.Tensor, torch.Tensor | None]
"""Embeddings (n, d), and logits (n, K) with -inf where a row has fewer classes."""


@dataclass(frozen=True)
class Prepared(Generic[T]):
    """One input, ready for the network."""

    row: int
    value: T
    truncated: bool = False


class BatchedBackbone(ABC, Generic[T]):
    """A subclass sets itself up and then calls this constructor, which tries the network once."""

    raw_input: RawInput
    _batch_divisor = 1
    """Batch sizes are divided by this. It grows when memory runs out."""
    _example_is_good = True

    def __init__(
        self, runtime: Runtime, pin: dict[str, Any], class_names: Sequence[str] = ()
    ) -> None:
        self.device = str(runtime.device)
        self._runtime = runtime
        embeddings, logits = self._try_example()
        self._known_good = self._examples(1) if self._example_is_good else None
        self.dimension = embeddings.shape[1]
        self.gives_scores = logits is not None
        fixed_classes = logits is not None and self.raw_input != "question"
        self.class_count = logits.shape[1] if logits is not None and fixed_classes else None
        self.class_names = tuple(class_names) if self.class_count else ()
        self.pin: dict[str, Any] = json.loads(json.dumps(pin)) | {
            "raw_input": self.raw_input,
            "precision": runtime.precision,
            "dimension": self.dimension,
            "own_head": self.gives_scores,
        }

    @abstractmethod
    def _examples(self, count: int) -> pa.Array:
        """Valid inputs, for trying the network."""

    @abstractmethod
    def _batches(self, inputs: pa.Array, faults: Faults) -> Iterator[list[Prepared[T]]]:
        """Yields non-empty batches. An input that is left out is recorded in `faults`."""

    @abstractmethod
    def _forward(self, values: list[T]) -> Output:
        """Runs the network. Raises InputError if one of the values is at fault."""

    def _try_example(self) -> Output:
        batch = next(self._batches(self._examples(1), Faults(1)))
        with torch.inference_mode():
            return self._forward([prepared.value for prepared in batch])

    def warm_up(self) -> None:
        for count in (1, 16):
            self.embed(self._examples(count))

    def check(self) -> None:
        _, refusals, _ = self._embed_once(self._known_good or self._examples(1))
        # With no good input so far, all that can be asked is that the example fare as it first did.
        if refusals and (self._known_good or refusals[0].detail != self._not_finite):
            raise RetryLaterError(f"an input that is known to be good failed: {refusals[0].detail}")

    def embed(self, inputs: pa.Array) -> tuple[Embedded, list[Refusal]]:
        embedded, refusals, suspects = self._embed_once(inputs)
        for _ in range(_RETRIES):
            if not suspects:
                break
            self.check()
            rows = np.array(suspects)
            again, _, _ = self._embed_once(inputs.take(rows))
            passed = set(rows[again.rows].tolist())
            embedded = Embedded.concatenate([embedded, replace(again, rows=rows[again.rows])])
            refusals = [refusal for refusal in refusals if refusal.position not in passed]
            suspects = [row for row in suspects if row not in passed]
        if suspects:
            self.check()
        return embedded, refusals

    def _embed_once(self, inputs: pa.Array) -> tuple[Embedded, list[Refusal], list[int]]:
        """The last list holds the rows that were refused only once they met the network."""
        faults, tried = Faults(len(inputs)), []
        no_rows = np.zeros(0, int)
        no_embeddings = np.zeros((0, self.dimension), np.float32)
        parts = [Embedded(no_rows, no_embeddings, np.zeros((0, 0)), no_rows, np.zeros(0, bool))]
        divisor = self._batch_divisor
        for batch in self._batches(inputs, faults):
            parts += self._run(batch, faults, divisor)
            tried += [prepared.row for prepared in batch]
        if len(embedded := Embedded.concatenate(parts)):
            self._known_good = inputs.take(embedded.rows[-1:])
        return embedded, faults.refusals(), [row for row in tried if not faults.usable[row]]

    @property
    def _not_finite(self) -> str:
        return f"the backbone gave NaN or infinity in {self._runtime.precision}"

    def _run(self, batch: list[Prepared[T]], faults: Faults, divisor: int) -> list[Embedded]:
        """Runs a batch. If it fails, runs each half, until the bad record is alone or it fits."""
        try:
            with torch.inference_mode():
                return [self._checked(batch, self._forward([p.value for p in batch]), faults)]
        except InputError as error:
            reason, detail = str(self.raw_input), str(error)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            reason, detail = "scorer", f"{self.device} has too little memory for this record"
        # Retry outside the handler, whose traceback still holds the tensors.
        if len(batch) == 1:
            faults.add(batch[0].row, reason, detail)
            return []
        half = (len(batch) + 1) // 2
        before, divisor = self._batch_divisor, 2 * divisor
        parts = self._run(batch[:half], faults, divisor)
        parts += self._run(batch[half:], faults, divisor)
        if not all(faults.usable[prepared.row] for prepared in batch):
            self._batch_divisor = before  # a record was at fault, and not the size of its batch
        elif reason == "scorer" and divisor > self._batch_divisor:
            self._batch_divisor = divisor
            _log.warning("%s ran out of memory; batches are now 1/%d.", self.device, divisor)
        return parts

    def _checked(self, batch: list[Prepared[T]], output: Output, faults: Faults) -> Embedded:
        embeddings, logits = output
        logits = torch.zeros(len(batch), 0) if logits is None else logits.cpu().double()
        embedded = Embedded(
            rows=np.array([prepared.row for prepared in batch]),
            embeddings=embeddings.float().cpu().numpy().copy(),  # a model may reuse its buffer
            probabilities=logits.softmax(dim=1).numpy(),
            class_counts=np.full(len(batch), self.class_count or logits.isfinite().sum(1).numpy()),
            truncated=np.array([prepared.truncated for prepared in batch]),
        )
        finite = finite_rows(embedded.embeddings) & finite_rows(embedded.probabilities)
        for row in embedded.rows[~finite].tolist():
            faults.add(row, self.raw_input, self._not_finite)
        return embedded.take(finite)
