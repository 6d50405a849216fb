"""Text to tokens of a bounded length, and tokens to batches with little padding."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from cautious_monitor.backbones.runtime import Runtime

_CPU_BATCH_TOKENS = 1024
_GPU_BATCH_TOKENS = 16_384
# Past this much padding, another forward pass costs less than the padding would.
_PADDING_SHARE = 1 / 8
# Far above any vocabulary's average, so that megabytes of text are never tokenised to be dropped.
_MAX_CHARACTERS_PER_TOKEN = 100


def tokenise(
    tokenizer: Any, texts: Sequence[str], limit: int, **settings: Any
) -> tuple[list[list[int]], list[bool]]:
    """Each text's tokens, cut on the tokenizer's `truncation_side`, and whether it was cut."""
    reach = limit * _MAX_CHARACTERS_PER_TOKEN
    kept = slice(-reach, None) if tokenizer.truncation_side == "left" else slice(reach)

    def encode(some: Sequence[str], length: int) -> list[list[int]]:
        clipped = [text[kept] for text in some]
        encoded = tokenizer(clipped, truncation=True, max_length=length, **settings) if some else {}
        return list(encoded.get("input_ids", []))

    # The tokenizer must do the cutting, as only it knows which special tokens have to stay.
    tokens = encode(texts, limit + 1)
    cut = [len(ids) > limit or len(text) > reach for ids, text in zip(tokens, texts, strict=True)]
    rows = [row for row, is_cut in enumerate(cut) if is_cut]
    for row, ids in zip(rows, encode([texts[row] for row in rows], limit), strict=True):
        tokens[row] = ids
    return tokens, cut


def batch_tokens(runtime: Runtime) -> int:
    return _CPU_BATCH_TOKENS if runtime.on_cpu else _GPU_BATCH_TOKENS


def group_by_length(
    lengths: dict[int, int], max_tokens: int, max_rows: int | None = None
) -> Iterator[list[int]]:
    """The keys, longest first, in groups that stay within both limits once padded."""
    group: list[int] = []
    width = padding = 0
    for row in sorted(lengths, key=lambda row: -lengths[row]):
        padding += width - lengths[row]
        is_full = len(group) == max_rows or (len(group) + 1) * width > max_tokens
        if not group or is_full or padding > max_tokens * _PADDING_SHARE:
            if group:
                yield group
            group, width, padding = [], lengths[row], 0
        group.append(row)
    if group:
        yield group


def padded(
    sequences: Sequence[list[int]], runtime: Runtime, *, pad_token: int = 0, left: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Tokens (n, longest) on the device, and a mask that is 1 on the real ones."""
    width = max(map(len, sequences))
    gaps = [[-1] * (width - len(ids)) for ids in sequences]
    rows = [gap + ids if left else ids + gap for ids, gap in zip(sequences, gaps, strict=True)]
    tokens = runtime.send(torch.tensor(rows))
    return tokens.masked_fill(tokens < 0, pad_token), (tokens >= 0).long()


def masked_mean(states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """(n, d) from (n, tokens, d). Padding is overwritten, as it may hold NaN."""
    totals = states.float().masked_fill(mask[..., None] == 0, 0).sum(dim=1)
    return totals / mask.sum(dim=1, keepdim=True)
