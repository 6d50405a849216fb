"""Whether a card's JPEG decoding can stand in for the CPU's, and how much of it should."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import torch

from cautious_monitor.backbones.cuda.checks import (
    EMBEDDING_TOLERANCE,
    UnfitError,
    relative_gaps,
    require_within,
)
from cautious_monitor.backbones.cuda.jpegs import CardDecoder, cpu_pixels
from cautious_monitor.backbones.examples import example_photographs
from cautious_monitor.backbones.image_preparers import MixedPreparer
from cautious_monitor.backbones.resizing import Resizing

LEVEL_TOLERANCE = 2.0
"""The mean difference of an image's pixels, in levels of 255."""

USUAL_SIZES = ((375, 500), (500, 375), (333, 500), (375, 500), (500, 333))
# Also enlarged, odd, and reduced as they are decoded.
CHECKED_SIZES = (*USUAL_SIZES, (60, 97), (333, 251), (640, 901), (1203, 1600))


def check_decoder(
    decoder: CardDecoder, resizing: Resizing, embed: Callable[[torch.Tensor], np.ndarray]
) -> None:
    jpegs = pa.array(example_photographs(CHECKED_SIZES))
    images = MixedPreparer(resizing, 1).prepare(jpegs).ready.values
    plain, on_card = torch.from_numpy(cpu_pixels(images, resizing)), decoder.pixels(images)
    if decoder.rejections:
        raise UnfitError(f"it rejected {decoder.rejections} of {len(images)} sound JPEGs")
    levels = (on_card.cpu().float() - plain).abs().mean(dim=(1, 2, 3))
    require_within("pixels", float(levels.max()), LEVEL_TOLERANCE)
    moved = relative_gaps(embed(plain), embed(on_card))
    require_within("embeddings", float(np.median(moved)), EMBEDDING_TOLERANCE)


def card_share(cpus_seconds: float, network_seconds: float, card_seconds: float) -> float:
    """The share of JPEGs to decode on the card, so that it and the CPUs finish together.

    The times are for one batch: on all the CPUs, in the network, and decoded on the card and then
    in the network. It is 0 if the CPUs keep up with the network.
    """
    lag = max(0, cpus_seconds - network_seconds)
    return lag / (lag + card_seconds)
