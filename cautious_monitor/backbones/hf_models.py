"""`hf:NAME`: a transformers encoder or classifier, of text or of images."""

import inspect
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import torch
import transformers
from PIL import Image

from cautious_monitor.arrays import Ints
from cautious_monitor.backbones.batched import BatchedBackbone
from cautious_monitor.backbones.cuda.graphs import sizes_up_to
from cautious_monitor.backbones.device_queue import Output
from cautious_monitor.backbones.examples import SENTENCE, example_texts
from cautious_monitor.backbones.images import ImageBackbone
from cautious_monitor.backbones.options import BackboneOptions
from cautious_monitor.backbones.pooling import last_token, read_pooling
from cautious_monitor.backbones.preprocessing import Preprocessing
from cautious_monitor.backbones.pretrained import Pretrained
from cautious_monitor.backbones.runtime import choose_runtime
from cautious_monitor.backbones.text_preparers import TextPreparer
from cautious_monitor.backbones.tokenisers import token_counts, tokeniser_of
from cautious_monitor.backbones.tokens import TokenBackbone, padded, with_mask
from cautious_monitor.backbones.tuning import prepack_linear_layers
from cautious_monitor.errors import InputError

_MAX_TOKENS = 8192
"""The limit for a model that states none, or states one too large to fit in memory."""
# A larger batch keeps the card busy for as long as its launch takes, and needs no graph.
_GRAPH_ROWS, _GRAPH_TOKENS = (1, 8, 32, 128), (16, 32, 64, 128)


class _Head:
    """Gives a classifier's logits, and the input of its last linear layer as the embedding."""

    def __init__(self, model: Any, options: BackboneOptions) -> None:
        count = model.config.num_labels
        names = [str(model.config.id2label[index]) for index in range(count)]
        self.class_names = names if names[0] != "LABEL_0" and len(set(names)) == count else []
        self._wanted = options.wants_head(count, self.class_names)
        self._layer = [
            layer
            for layer in model.modules()
            if isinstance(layer, torch.nn.Linear) and layer.out_features == count
        ][-1]

    def run(self, classify: Callable[[], Any]) -> Output:
        seen: list[torch.Tensor] = []
        with self._layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            logits = classify().logits
        return seen[-1], logits if self._wanted else None


class TextBackbone(TokenBackbone):
    raw_input = "text"

    def __init__(self, source: Pretrained, config: Any, options: BackboneOptions) -> None:
        runtime = choose_runtime(options)
        template = options.only_template("{}")
        tokenizer = source.tokenizer()
        self._head = None
        if _is_a(config, "ForSequenceClassification"):
            self._model = source.model(transformers.AutoModelForSequenceClassification, runtime)
            self._head = _Head(self._model, options)
        elif type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING:
            self._model = source.model(transformers.AutoModelForTextEncoding, runtime)
        else:
            model = source.model(transformers.AutoModel, runtime)
            self._model = model.get_encoder() if config.is_encoder_decoder else model
        prepack_linear_layers(self._model, runtime)
        self._pad_token = _padding_token(self._model.config, tokenizer)
        self._pooling = read_pooling(source)
        self._pooling.layers.to(runtime.device)

        stated = source.settings("sentence_bert_config.json") or {}
        lower_case = bool(stated.get("do_lower_case"))
        limit = min(
            options.max_tokens or stated.get("max_seq_length") or _MAX_TOKENS,
            tokenizer.model_max_length,
            _position_count(self._model),
        )
        if limit <= (special := tokenizer.num_special_tokens_to_add()):
            raise InputError(f"--max-tokens must exceed the model's {special} special tokens")
        pooling = ["head"] if self._head else self._pooling.modes + self._pooling.steps
        pin = {
            "spec": f"hf:{source.weights.location}",
            **source.weights.identity,
            "preprocessing": {"pooling": pooling, "lower_case": lower_case},
            "templates": [template],
            "max_tokens": limit,
        }
        # A classifier may look for its end token, so text such as "</s>" must stay plain text.
        tokeniser = tokeniser_of(tokenizer, split_special_tokens=True)
        self._preparer = TextPreparer(tokeniser, template, lower_case, limit)
        self._prepares_elsewhere = tokeniser.is_portable
        super().__init__(runtime, pin, self._head.class_names if self._head else ())

    def _examples(self, count: int) -> pa.Array:
        return pa.array([SENTENCE] * count)

    def _test_inputs(self) -> pa.Array:
        return pa.array(example_texts(self.call_inputs, self._usual_tokens))

    def _graph_samples(self) -> tuple[torch.Tensor, list[list[int]]]:
        texts = pa.array(example_texts(_GRAPH_ROWS[-1], _GRAPH_TOKENS[-1]))
        tokens = padded(self._preparer.prepare(texts).ready.values)[:, : _GRAPH_TOKENS[-1]]
        sizes = map(sizes_up_to, tokens.shape, (_GRAPH_ROWS, _GRAPH_TOKENS))
        return torch.from_numpy(tokens), list(sizes)

    def _lengths(self, values: pa.Array) -> Ints:
        return token_counts(values)

    def _stage(self, values: pa.Array) -> torch.Tensor:
        return self._queue.stage(padded(values))

    def _forward(self, staged: torch.Tensor) -> Output:
        tokens, mask = with_mask(self._runtime.send(staged), self._pad_token)
        if self._head is None:
            states = self._model(input_ids=tokens, attention_mask=mask).last_hidden_state
            return self._pooling(states, mask), None
        features, logits = self._head.run(
            lambda: self._model(input_ids=tokens, attention_mask=mask)
        )
        # A decoder classifies every token, and answers with the last.
        return last_token(features, mask) if features.ndim == 3 else features, logits


def _padding_token(config: Any, tokenizer: Any) -> int:
    """A decoder's classifier finds each text's end by the token that its config names."""
    if getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = tokenizer.pad_token_id or tokenizer.eos_token_id or 0
    return int(config.pad_token_id)


def _position_count(model: Any) -> int:
    stated = max(getattr(model.config, "max_position_embeddings", 0), 0) or _MAX_TOKENS
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    # Models like RoBERTa number their positions from just after the padding token's index.
    reserved = getattr(table, "padding_idx", None)
    return int(stated if reserved is None else stated - reserved - 1)


class _ImageNetwork(torch.nn.Module):
    def __init__(self, model: Any, head: _Head | None, resized: bool) -> None:
        super().__init__()
        self.model = model
        self.head = head
        can_stretch = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.settings = {"interpolate_pos_encoding": True} if resized and can_stretch else {}

    def forward(self, pixels: torch.Tensor) -> Output:
        if self.head is not None:
            features, logits = self.head.run(lambda: self.model(pixels, **self.settings))
            return features.flatten(1), logits
        # A model with two towers, such as CLIP, has a method that runs only the image tower.
        output = getattr(self.model, "get_image_features", self.model)(pixels, **self.settings)
        if getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1), None
        states = output.last_hidden_state
        if hasattr(getattr(self.model, "embeddings", None), "cls_token"):
            return states[:, 0], None
        return states.float().mean(dim=(2, 3) if states.ndim == 4 else 1), None


def _load_for_images(
    source: Pretrained, config: Any, stated: dict[str, Any], options: BackboneOptions
) -> ImageBackbone:
    runtime = choose_runtime(options)
    head = None
    if hasattr(config, "mask_ratio"):
        config.mask_ratio = 0.0  # a masked autoencoder would hide patches at random
    if _is_a(config, "ForImageClassification"):
        model = source.model(transformers.AutoModelForImageClassification, runtime, config=config)
        head = _Head(model, options)
    else:
        model = source.model(transformers.AutoModel, runtime, config=config)
    processor = source.part(transformers.AutoImageProcessor)
    sizes: dict[str, dict[str, int]] = {}
    wide, tall = (
        processor(Image.new("RGB", size), return_tensors="pt")["pixel_values"].shape
        for size in ((48, 32), (32, 48))
    )
    if wide != tall:
        raise InputError(
            f"{source.weights.location} takes images of varying size, which cannot share a batch; "
            "load it yourself in a python:module:factory backbone"
        )
    if options.image_size:
        scale = options.image_size / wide[2]
        for name in ("size", "crop_size"):
            if edges := dict(getattr(processor, name, None) or {}):
                sizes[name] = {edge: round(px * scale) for edge, px in edges.items() if px}
    pin = {
        "spec": f"hf:{source.weights.location}",
        **source.weights.identity,
        "preprocessing": stated,
        "image_size": options.image_size,
    }
    network = _ImageNetwork(model, head, resized=bool(options.image_size))
    names = head.class_names if head else ()
    preprocessing = Preprocessing.of_processor(processor, sizes, options.quick_resizing)
    return ImageBackbone(network, preprocessing, runtime, pin, names)


def _is_a(config: Any, task: str) -> bool:
    return any(task in architecture for architecture in config.architectures or ())


def load(name: str, revision: str | None, options: BackboneOptions) -> BatchedBackbone:
    source = Pretrained.find(name, revision)
    config = source.part(transformers.AutoConfig)
    if config.model_type == "timm_wrapper":
        raise InputError(f"{name} is a timm model; use timm:{name}")
    for_images = source.settings("preprocessor_config.json") or (
        source.settings("processor_config.json") or {}
    ).get("image_processor")
    if for_images:
        return _load_for_images(source, config, for_images, options)
    return TextBackbone(source, config, options)
