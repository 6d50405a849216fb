"""CUDA graphs for a few shapes of batch, to which others are padded.

A replay is one call where the network's Python makes hundreds. Code that depends on its input's
values has to wait for the card, which fails the capture, so such a network gets no graphs.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch

from cautious_monitor.backbones.cuda.card import Card, GraphPool
from cautious_monitor.backbones.cuda.checks import UnfitError, require_same_outputs
from cautious_monitor.backbones.device_queue import DeviceQueue, Output
from cautious_monitor.backbones.runtime import is_out_of_memory

Forward = Callable[[torch.Tensor], Output]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Graph:
    inputs: torch.Tensor
    """The replay reads from here."""
    replay: Callable[[], Output]
    least: Shape
    """The smallest batch that it takes, by its first dimensions."""

    def takes(self, shape: Shape) -> bool:
        bounds = zip(self.least, shape, self.inputs.shape, strict=False)
        return all(least <= size <= most for least, size, most in bounds)

    def __call__(self, batch: torch.Tensor) -> Output:
        """The output is good until any graph's next replay."""
        count, width = batch.shape[:2]
        if width < self.inputs.shape[1]:
            self.inputs.fill_(-1)  # a gap, among tokens
        self.inputs[:count, :width] = batch.to(self.inputs.device, non_blocking=True)
        self.inputs[count:] = self.inputs[0]  # so that every row is a valid input
        embeddings, logits = self.replay()
        return embeddings[:count], None if logits is None else logits[:count]


def sizes_up_to(most: int, steps: Sequence[int]) -> list[int]:
    return [*(step for step in steps if step < most), most]


def capture_graphs(
    card: Card, forward: Forward, samples: torch.Tensor, sizes: Sequence[Sequence[int]]
) -> list[Graph]:
    """A graph for each combination of the first dimensions' `sizes` for which one pays.

    `samples` is a batch of the largest shape, whose rows differ.
    """
    ranges = [[(low + 1, high) for low, high in itertools.pairwise([0, *each])] for each in sizes]
    bounds = [tuple(zip(*each, strict=True)) for each in itertools.product(*ranges)]
    pool, graphs, reason = card.graph_pool(), [], "it is slower than the plain path"
    # The largest comes first, so that the others fit in the memory that it leaves free.
    for least, most in sorted(bounds, key=lambda pair: -math.prod(pair[1])):
        try:
            with torch.inference_mode():
                graph = _checked_graph(card, pool, forward, samples, least, most)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            graph, reason = None, "there is too little memory for it"
        graphs += [graph] if graph else []
    if not graphs:
        raise UnfitError(reason)
    return graphs


def _checked_graph(
    card: Card, pool: GraphPool, forward: Forward, samples: torch.Tensor, least: Shape, most: Shape
) -> Graph | None:
    inputs = samples[tuple(map(slice, most))].to(card.device, copy=True)
    graph = Graph(inputs, pool.capture(partial(forward, inputs)), least)
    # Other values than it was captured with, padded as much and as little as they can be.
    others, queue = samples.roll(-1, 0), DeviceQueue()
    batches = {shape: others[tuple(map(slice, shape))].to(card.device) for shape in (least, most)}
    for batch in batches.values():
        require_same_outputs(*(queue.submit(partial(run, batch))() for run in (forward, graph)))
    for shape, batch in batches.items():
        if card.seconds(partial(graph, batch)) <= card.seconds(partial(forward, batch)):
            return replace(graph, least=shape)
    return None
