"""`open_clip:ARCH/PRETRAINED`: image embeddings, and zero-shot scores for the user's classes."""

import difflib
import itertools
from collections.abc import Sequence
from typing import Any

import open_clip
import torch
from torch.nn.functional import normalize

from cautious_monitor.backbones.device_queue import Output
from cautious_monitor.backbones.images import ImageBackbone
from cautious_monitor.backbones.options import BackboneOptions
from cautious_monitor.backbones.preprocessing import Preprocessing
from cautious_monitor.backbones.runtime import Runtime, choose_runtime
from cautious_monitor.backbones.tuning import simplify_clip_transformer
from cautious_monitor.backbones.weights import Weights, find_weights, is_path
from cautious_monitor.errors import InputError

DEFAULT_TEMPLATE = "a photo of a {}."
_WEIGHT_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
_PROMPTS_PER_BATCH = 64


class _Network(torch.nn.Module):
    def __init__(self, visual: torch.nn.Module, class_vectors: torch.Tensor | None) -> None:
        super().__init__()
        self.visual = visual
        # Not a buffer, so it stays in fp32: the logits are cosines times 100.
        self.class_vectors = class_vectors

    def forward(self, pixels: torch.Tensor) -> Output:
        output = self.visual(pixels)
        embeddings = (output[0] if isinstance(output, tuple) else output).float()
        if self.class_vectors is None:
            return embeddings, None
        return embeddings, normalize(embeddings, dim=1) @ self.class_vectors.T


def load(name: str, revision: str | None, options: BackboneOptions) -> ImageBackbone:
    runtime = choose_runtime(options)
    name, weights, source = _locate(name, revision)
    model, _, pipeline = open_clip.create_model_and_transforms(
        **source, force_image_size=options.image_size, require_pretrained=True
    )
    templates = options.templates or (DEFAULT_TEMPLATE,)
    names = options.class_names if options.wants_head(len(options.class_names)) else ()
    class_vectors = None
    if names:
        tokenizer = open_clip.get_tokenizer(source["model_name"])
        class_vectors = _class_vectors(model.eval(), tokenizer, names, templates, runtime)
    settings = open_clip.get_model_preprocess_cfg(model)
    pin = {
        "spec": f"open_clip:{name}",
        **weights.identity,
        "preprocessing": {
            key: settings[key] for key in ("size", "mean", "std", "interpolation", "resize_mode")
        },
        "image_size": options.image_size,
        "class_names": names,
        "templates": templates,
    }
    simplify_clip_transformer(model.visual)
    network = _Network(model.visual, class_vectors)  # drops the text tower, to free its memory
    preprocessing = Preprocessing.of_pipeline(pipeline, options.quick_resizing)
    return ImageBackbone(network, preprocessing, runtime, pin, names)


@torch.no_grad()
def _class_vectors(
    model: Any, tokenizer: Any, names: Sequence[str], templates: Sequence[str], runtime: Runtime
) -> torch.Tensor:
    """(K, d): the direction of each class's mean prompt, at the length of the logit scale."""
    model.to(runtime.device)
    prompts = [
        template.replace("{}", name.replace("_", " "))
        for name, template in itertools.product(names, templates)
    ]
    vectors = torch.cat(
        [
            model.encode_text(runtime.send(tokens), normalize=True)
            for tokens in tokenizer(prompts).split(_PROMPTS_PER_BATCH)
        ]
    )
    means = vectors.view(len(names), len(templates), -1).mean(dim=1)
    return normalize(means, dim=1) * float(model.logit_scale.exp())


def _locate(name: str, revision: str | None) -> tuple[str, Weights, dict[str, Any]]:
    """The name in full, its weights, and the arguments from which open_clip builds it."""
    architecture, _, pretrained = name.partition("/")
    if architecture not in open_clip.list_models():
        if is_path(name):
            weights = find_weights(name, None, _WEIGHT_FILES)
            return weights.location, weights, {"model_name": f"local-dir:{weights.location}"}
        closest = " or ".join(difflib.get_close_matches(architecture, open_clip.list_models(), n=2))
        hint = f"did you mean {closest}?" if closest else "open_clip.list_models() has the names"
        raise InputError(f"open_clip has no architecture {architecture!r}; {hint}")

    source: dict[str, Any] = {"model_name": architecture}
    if config := open_clip.get_pretrained_cfg(architecture, pretrained):
        if not config.get("hf_hub"):
            raise InputError(f"{name} is not on the Hugging Face Hub; give its checkpoint's path")
        repository, _, filename = config["hf_hub"].rpartition("/")
        weights = find_weights(repository, revision, [filename] if filename else _WEIGHT_FILES)
        # Given a file in place of the tag, open_clip does not apply the tag's own settings.
        source |= {
            "force_quick_gelu": config.get("quick_gelu", False),
            **{f"image_{key}": config.get(key) for key in ("mean", "std", "interpolation")},
            "image_resize_mode": config.get("resize_mode"),
        }
    elif pretrained and is_path(pretrained):
        weights = find_weights(pretrained, None, _WEIGHT_FILES)
        name = f"{architecture}/{weights.location}"
    else:
        tags = ", ".join(open_clip.list_pretrained_tags_by_model(architecture)) or "it has no tags"
        raise InputError(
            f"{architecture} has no weights {pretrained!r}; "
            f"give a checkpoint's path or a tag after the slash ({tags})"
        )
    return name, weights, source | {"pretrained": str(weights.file)}
