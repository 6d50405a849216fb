"""Well-known architectures with random weights, which run as fast as the trained ones."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import open_clip
import torch
import transformers

VIT_B_32 = {"image_size": 224, "patch_size": 32, "layers": 12, "width": 768}
MINILM_L6 = {
    "hidden_size": 384,
    "intermediate_size": 1536,
    "num_hidden_layers": 6,
    "num_attention_heads": 12,
}
# A backbone drops the text tower, so a full one would only be slower to load.
_TEXT_TOWER = {"context_length": 8, "vocab_size": 8, "width": 8, "heads": 1, "layers": 1}
_SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


def save_clip(folder: Path) -> str:
    """Returns its spec."""
    config: dict[str, Any] = {"embed_dim": 512, "vision_cfg": VIT_B_32, "text_cfg": _TEXT_TOWER}
    torch.manual_seed(0)
    folder.mkdir()
    torch.save(open_clip.CLIP(**config).state_dict(), folder / "open_clip_pytorch_model.bin")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return f"open_clip:{folder}"


def save_text_encoder(folder: Path, word_pieces: Sequence[str]) -> str:
    """Returns its spec."""
    vocabulary = {piece: index for index, piece in enumerate([*_SPECIAL_TOKENS, *word_pieces])}
    settings: dict[str, Any] = {"vocab_size": len(vocabulary), **MINILM_L6}
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    transformers.BertModel(transformers.BertConfig(**settings)).save_pretrained(folder)
    transformers.BertTokenizer(vocabulary).save_pretrained(folder)
    return f"hf:{folder}"
