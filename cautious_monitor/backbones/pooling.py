"""One vector from a text's token states, as a sentence-transformers model's files prescribe."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers.modeling_utils import load_state_dict

from cautious_monitor.backbones.pretrained import Pretrained
from cautious_monitor.backbones.tokens import masked_mean
from cautious_monitor.errors import InputError


def last_token(states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return states[torch.arange(len(states), device=states.device), mask.sum(dim=1) - 1]


def _weighted_mean(states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    weights = mask * mask.cumsum(dim=1)
    return masked_mean(states * weights[..., None], weights)


# In the order in which several are joined. Each takes (n, tokens, d), padded on the right.
_MODES: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: states.masked_fill(mask[..., None] == 0, -torch.inf).amax(dim=1),
    "mean": masked_mean,
    "mean_sqrt_len_tokens": lambda states, mask: (
        masked_mean(states, mask) * mask.sum(dim=1, keepdim=True).sqrt()
    ),
    "weightedmean": _weighted_mean,
    "lasttoken": last_token,
}
_OLDER_NAMES = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "weightedmean_tokens": "weightedmean",
}


class _Normalize(torch.nn.Module):
    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize(vectors, dim=1)


@dataclass
class Pooling:
    modes: list[str] = field(default_factory=lambda: ["mean"])
    layers: torch.nn.Sequential = field(default_factory=torch.nn.Sequential)
    steps: list[str] = field(default_factory=list)
    """The names of the layers, for the pin."""

    def __call__(self, states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        pooled = torch.cat([_MODES[mode](states.float(), mask) for mode in self.modes], dim=1)
        vectors: torch.Tensor = self.layers(pooled)
        return vectors


def read_pooling(source: Pretrained) -> Pooling:
    """The pooling that the model's files describe, or else the mean over tokens."""
    pooling = Pooling()
    for module in source.settings("modules.json") or []:
        kind, folder = module["type"].rpartition(".")[2], module["path"]
        if kind == "Pooling":
            pooling.modes = _modes(source.settings(f"{folder}/config.json"))
        elif kind in ("Dense", "Normalize"):
            pooling.layers.append(_dense(source, folder) if kind == "Dense" else _Normalize())
            pooling.steps.append(kind.lower())
        elif kind != "Transformer":
            raise InputError(
                f"{source.weights.location} has a {kind} module, which hf: cannot run; "
                "load it yourself in a python:module:factory backbone"
            )
    return pooling


def _modes(config: dict[str, Any]) -> list[str]:
    if named := config.get("pooling_mode"):
        return [named] if isinstance(named, str) else list(named)
    flagged = [key.removeprefix("pooling_mode_") for key, is_on in config.items() if is_on]
    chosen = {_OLDER_NAMES.get(name, name) for name in flagged}
    return [mode for mode in _MODES if mode in chosen]


def _dense(source: Pretrained, folder: str) -> torch.nn.Module:
    config = source.settings(f"{folder}/config.json")
    linear = torch.nn.Linear(config["in_features"], config["out_features"], config["bias"])
    file = source.file(f"{folder}/model.safetensors") or source.file(f"{folder}/pytorch_model.bin")
    if file is None:
        raise InputError(f"{source.weights.location} has no weights for its {folder} module")
    tensors = load_state_dict(str(file), weights_only=True)
    linear.load_state_dict({key.removeprefix("linear."): tensors[key] for key in tensors})
    # Looked up by name in torch.nn alone, since importing what a file names would run its code.
    activation = getattr(torch.nn, config["activation_function"].rpartition(".")[2])
    return torch.nn.Sequential(linear, activation())
