"""Small models with random weights, saved as a user's own would be."""

import json

import open_clip
import timm
import tokenizers
import torch
import transformers

_SENTENCE = "the a cat dog sat ran on far mat yes no not quite yet is it red blue Answer A : ? ."
WORDS = _SENTENCE.split()
_TRANSFORMER = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.2,  # large enough for outputs to depend visibly on inputs
}
TEXT = {**_TRANSFORMER, "vocab_size": len(WORDS) + 4, "max_position_embeddings": 64}
VISION = {**_TRANSFORMER, "image_size": 32, "patch_size": 8}


def word_tokenizer(pattern):
    vocabulary = {word: at for at, word in enumerate(["<pad>", "<s>", "</s>", "<unk>", *WORDS])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single=pattern, special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", bos_token="<s>", eos_token="</s>"
    )


def save_transformer(folder, model_class, config, companion):
    torch.manual_seed(0)
    model = model_class(config).eval()
    model.save_pretrained(folder)
    companion.save_pretrained(folder)
    return model, companion


def save_gemma(folder):
    config = transformers.GemmaConfig(**TEXT, num_key_value_heads=1, head_dim=8)
    return save_transformer(folder, transformers.GemmaForCausalLM, config, word_tokenizer("<s> $A"))


def save_bert(folder, model_class=transformers.BertModel, **settings):
    config = transformers.BertConfig(**TEXT, **settings)
    return save_transformer(folder, model_class, config, word_tokenizer("<s> $A </s>"))


def save_vit(folder, model_class, **settings):
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    config = transformers.ViTConfig(**VISION, **settings)
    return save_transformer(folder, model_class, config, processor)


def save_timm(folder, architecture="test_resnet", seed=0, names=None, **settings):
    torch.manual_seed(seed)
    model = timm.create_model(architecture, num_classes=3, **settings).eval()
    timm.models._hub.save_for_hf(
        model, folder, {"label_names": names} if names else {}, safe_serialization=True
    )
    return model


CLIP_CONFIG = {
    "embed_dim": 16,
    "quick_gelu": True,
    "vision_cfg": {"image_size": 32, "layers": 2, "width": 32, "head_width": 16, "patch_size": 8},
    "text_cfg": {"context_length": 16, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 1},
}


def save_clip(folder):
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    model = open_clip.CLIP(**CLIP_CONFIG).eval()
    for block in model.visual.transformer.resblocks:
        block.mlp.c_fc.bias.data.normal_()
    torch.save(model.state_dict(), folder / "open_clip_pytorch_model.bin")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": CLIP_CONFIG}))
    return model
