"""`hf-causal:NAME`: multiple-choice questions, scored by the likelihood of each answer."""

import copy
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
import torch
from transformers import AutoModelForCausalLM

from cautious_monitor.backbones.batched import BatchedBackbone, Output, Prepared
from cautious_monitor.backbones.options import BackboneOptions
from cautious_monitor.backbones.pretrained import Pretrained
from cautious_monitor.backbones.runtime import choose_runtime
from cautious_monitor.backbones.tokens import (
    batch_tokens,
    group_by_length,
    masked_mean,
    padded,
    tokenise,
)
from cautious_monitor.records.refusals import Faults

DEFAULT_TEMPLATE = "{}\nAnswer:"
MAX_CHOICES = 1024
_MAX_CHOICE_TOKENS = 256
_USUAL_CONTEXT_TOKENS = 2048
# Each choice token has logits over the whole vocabulary, and each choice a copy of the cache.
_CHOICE_SHARE_OF_BATCH = 1 / 4
_CACHED_TOKENS_PER_BATCH_TOKEN = 8


@dataclass(frozen=True)
class _Question:
    prompt: list[int]
    choices: list[list[int]]


class CausalBackbone(BatchedBackbone[_Question]):
    """A choice's logit is the sum of its tokens' log-probabilities after the prompt.

    The embedding is the prompt's mean last hidden state. The prompt runs once, and all its choices
    continue from its cache.
    """

    raw_input = "question"

    def __init__(self, source: Pretrained, options: BackboneOptions) -> None:
        runtime = choose_runtime(options)
        template = options.only_template(DEFAULT_TEMPLATE)
        self._template = template.rstrip(" ")  # tokenizers attach a space to the next word
        self._with_scores = options.own_head is not False
        self._model = source.model(AutoModelForCausalLM, runtime)
        _keep_sums_precise(self._model)
        self._tokenizer = source.tokenizer()
        arguments = inspect.signature(self._model.forward).parameters
        self._cache_name = "cache" if "cache" in arguments else "past_key_values"

        config = self._model.config.get_text_config()
        context = getattr(config, "max_position_embeddings", _USUAL_CONTEXT_TOKENS)
        self._choice_limit = min(_MAX_CHOICE_TOKENS, context // 4)
        self._prompt_limit = min(options.max_tokens or context, context - self._choice_limit)
        pin = {
            "spec": f"hf-causal:{source.weights.location}",
            **source.weights.identity,
            "templates": [template],
            "max_tokens": self._prompt_limit,
            "preprocessing": {"pooling": "mean", "max_choice_tokens": self._choice_limit},
        }
        super().__init__(runtime, pin)

    def _examples(self, count: int) -> pa.Array:
        return pa.array([{"question": "Ready?", "choices": ["yes", "not quite yet"]}] * count)

    def _batches(self, inputs: pa.Array, faults: Faults) -> Iterator[list[Prepared[_Question]]]:
        texts = [self._template.replace("{}", q) for q in inputs.field("question").to_pylist()]
        self._tokenizer.truncation_side = "left"
        prompts, prompts_cut = tokenise(self._tokenizer, texts, self._prompt_limit)

        choices = inputs.field("choices").to_pylist()
        for row, given in enumerate(choices):
            if len(given) > MAX_CHOICES:
                faults.add(row, "choices", f"has {len(given)}, over the limit of {MAX_CHOICES}")
                choices[row] = []
        encoded = self._encode_choices([choice for given in choices for choice in given])

        prepared = {}
        for row, prompt in enumerate(prompts):
            answers = list(islice(encoded, len(choices[row])))
            if not prompt:
                faults.add(row, "question", "is empty")
            elif not all(tokens for tokens, _ in answers):
                faults.add(row, "choices", "holds an empty one")
            elif answers:
                question = _Question(prompt, [tokens for tokens, _ in answers])
                truncated = prompts_cut[row] or any(cut for _, cut in answers)
                prepared[row] = Prepared(row, question, truncated)
        lengths = {row: len(prompts[row]) for row in prepared}
        for rows in group_by_length(lengths, self._batch_tokens, self._runtime.batch_size):
            yield [prepared[row] for row in rows]

    def _encode_choices(self, choices: list[str]) -> Iterator[tuple[list[int], bool]]:
        """Tokenises each choice after a dummy prompt, as the start of a text gets other tokens."""
        lead, gap = ("A\n", "") if self._template.endswith("\n") else ("A:", " ")
        skipped = len(self._tokenizer(lead, add_special_tokens=False)["input_ids"])
        self._tokenizer.truncation_side = "right"
        tokens, cut = tokenise(
            self._tokenizer,
            [lead + gap + choice.strip() for choice in choices],
            skipped + self._choice_limit,
            add_special_tokens=False,
        )
        return zip((ids[skipped:] for ids in tokens), cut, strict=True)

    @property
    def _batch_tokens(self) -> int:
        return batch_tokens(self._runtime) // self._batch_divisor

    def _forward(self, values: list[_Question]) -> Output:
        # Padding goes on the left, so that every choice follows its prompt without a gap.
        tokens, mask = padded([question.prompt for question in values], self._runtime, left=True)
        output = self._call(
            input_ids=tokens,
            attention_mask=mask,
            position_ids=_positions(mask),
            use_cache=self._with_scores,
            output_hidden_states=True,
            logits_to_keep=1,
        )
        embeddings = masked_mean(output.hidden_states[-1], mask)
        if not self._with_scores:
            return embeddings, None

        counts = torch.tensor([len(question.choices) for question in values])
        choices = [choice for question in values for choice in question.choices]
        question_rows = self._runtime.send(torch.arange(len(values)).repeat_interleave(counts))
        firsts = self._runtime.send(torch.tensor([choice[0] for choice in choices]))
        totals = output.logits[:, -1].log_softmax(dim=1)[question_rows, firsts]
        cache = getattr(output, self._cache_name)
        for group in group_by_length(
            {index: len(choice) - 1 for index, choice in enumerate(choices) if len(choice) > 1},
            int(self._batch_tokens * _CHOICE_SHARE_OF_BATCH),
            max(1, self._batch_tokens * _CACHED_TOKENS_PER_BATCH_TOKEN // mask.shape[1]),
        ):
            totals[group] += self._continue(
                [choices[i] for i in group], question_rows[group], cache, mask
            )
        logits = torch.full((len(values), int(counts.max())), -torch.inf)
        logits[torch.arange(logits.shape[1]) < counts[:, None]] = totals.cpu()
        return embeddings, logits

    def _continue(
        self,
        choices: list[list[int]],
        question_rows: torch.Tensor,
        cache: Any,
        prompt_mask: torch.Tensor,
    ) -> torch.Tensor:
        """The log-likelihood of each choice from its second token on."""
        tokens, mask = padded(choices, self._runtime)
        cache = copy.deepcopy(cache)  # a forward pass appends to it
        cache.reorder_cache(question_rows)
        whole_mask = torch.cat([prompt_mask[question_rows], mask[:, 1:]], dim=1)
        logits = self._call(
            input_ids=tokens[:, :-1],
            attention_mask=whole_mask,
            position_ids=_positions(whole_mask)[:, prompt_mask.shape[1] :],
            **{self._cache_name: cache},
        ).logits
        # A few tokens at a time stay in the processor's cache, which is several times faster.
        parts = logits.flatten(0, 1).split(8 if self._runtime.on_cpu else mask.numel())
        normalisers = torch.cat([part.logsumexp(dim=1) for part in parts]).view(len(choices), -1)
        likelihoods: torch.Tensor = logits.gather(2, tokens[:, 1:, None])[..., 0] - normalisers
        return likelihoods.masked_fill(mask[:, 1:] == 0, 0).sum(dim=1)

    def _call(self, **arguments: Any) -> Any:
        with self._runtime.autocast():
            return self._model(**arguments)


class _Float32(torch.nn.Module):
    def __init__(self, layer: torch.nn.Module) -> None:
        super().__init__()
        self.layer = layer.float()

    @property
    def weight(self) -> Any:
        return self.layer.weight

    def forward(self, states: torch.Tensor) -> Any:
        with torch.autocast(states.device.type, enabled=False):
            return self.layer(states.float())


def _keep_sums_precise(model: Any) -> None:
    """Keeps the layers' matrix products in 16 bits, and the residuals and logits in 32.

    A bf16 logit near 20 moves in steps of 1/8, and an answer's likelihood adds up many of them.
    """
    for module in model.modules():
        is_matrix = any(weights.ndim > 1 for weights in module.parameters())
        if isinstance(module, torch.nn.Embedding) or not is_matrix:
            module.float()
    model.set_output_embeddings(_Float32(model.get_output_embeddings()))


def _positions(mask: torch.Tensor) -> torch.Tensor:
    return (mask.cumsum(dim=1) - 1).clamp(min=0)


def load(name: str, revision: str | None, options: BackboneOptions) -> CausalBackbone:
    return CausalBackbone(Pretrained.find(name, revision), options)
