"""`timm:NAME`: any timm model with its own preprocessing, by name, repository or folder."""

import difflib
from typing import Any

import timm
import torch
from timm.data.config import resolve_model_data_config
from timm.data.transforms_factory import create_transform
from torchvision.transforms import Grayscale

from cautious_monitor.backbones.device_queue import Output
from cautious_monitor.backbones.images import ImageBackbone
from cautious_monitor.backbones.options import BackboneOptions
from cautious_monitor.backbones.preprocessing import Preprocessing
from cautious_monitor.backbones.runtime import choose_runtime
from cautious_monitor.backbones.weights import Weights, find_weights, is_path
from cautious_monitor.errors import InputError

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


class _Network(torch.nn.Module):
    def __init__(self, model: Any, with_head: bool) -> None:
        super().__init__()
        self.model = model
        self.with_head = with_head

    def forward(self, pixels: torch.Tensor) -> Output:
        features = self.model.forward_features(pixels)
        embeddings = self.model.forward_head(features, pre_logits=True).flatten(1)
        return embeddings, self.model.forward_head(features) if self.with_head else None


def load(name: str, revision: str | None, options: BackboneOptions) -> ImageBackbone:
    runtime = choose_runtime(options)
    name, weights, source = _locate(name, revision)
    model: Any = timm.create_model(**source, pretrained=True)
    config = resolve_model_data_config(model)  # type: ignore[no-untyped-call]
    if size := options.image_size:
        config["input_size"] = (config["input_size"][0], size, size)
        if model.pretrained_cfg.get("fixed_input_size"):
            model = timm.create_model(**source, pretrained=True, img_size=size)
    names = model.pretrained_cfg.get("label_names")
    names = names if isinstance(names, list) else []
    pin = {"spec": f"timm:{name}", **weights.identity, "preprocessing": config, "image_size": size}
    network = _Network(model, options.wants_head(model.num_classes, names))
    pipeline: Any = create_transform(**config)
    if config["input_size"][0] == 1:
        pipeline.transforms.insert(0, Grayscale())
    preprocessing = Preprocessing.of_pipeline(pipeline, options.quick_resizing)
    return ImageBackbone(network, preprocessing, runtime, pin, names)


def _locate(name: str, revision: str | None) -> tuple[str, Weights, dict[str, Any]]:
    """The name in full, its weights, and the arguments from which timm builds it."""
    name = name.removeprefix("hf-hub:").removeprefix("local-dir:")
    architecture = name.partition(".")[0]
    if "/" in name or (is_path(name) and not timm.is_model(architecture)):
        weights = find_weights(name, revision, _WEIGHT_FILES)
        if weights.revision is None:
            return weights.location, weights, {"model_name": f"local-dir:{weights.location}"}
        source = f"hf-hub:{weights.location}@{weights.revision}"
        return weights.location, weights, {"model_name": source}

    known = timm.list_pretrained()
    if name not in known and not (name == architecture and timm.is_model_pretrained(name)):
        closest = " or ".join(difflib.get_close_matches(name, known, n=2))
        hint = f"did you mean {closest}?" if closest else "timm.list_pretrained() has the names"
        raise InputError(f"timm has no pretrained model {name!r}; {hint}")
    config: Any = timm.get_pretrained_cfg(name)
    if not config.hf_hub_id:
        raise InputError(f"timm keeps {name} outside the Hugging Face Hub; give a local folder")
    if config.hf_hub_id.endswith(f"/{architecture}.{config.tag}"):
        name = f"{architecture}.{config.tag}"  # the default tag may change
    filenames = [config.hf_hub_filename] if config.hf_hub_filename else _WEIGHT_FILES
    weights = find_weights(config.hf_hub_id, revision, filenames)
    overlay = {"hf_hub_id": f"{weights.location}@{weights.revision}"}
    return name, weights, {"model_name": name, "pretrained_cfg_overlay": overlay}
