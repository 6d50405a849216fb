"""`hf-causal:NAME`: multiple-choice questions, scored by the likelihood of each answer."""

import copy
import inspect
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from transformers import AutoModelForCausalLM

from cautious_monitor.arrays import Ints
from cautious_monitor.backbones.device_queue import Output
from cautious_monitor.backbones.examples import QUESTION
from cautious_monitor.backbones.options import BackboneOptions
from cautious_monitor.backbones.pretrained import Pretrained
from cautious_monitor.backbones.runtime import choose_runtime
from cautious_monitor.backbones.text_preparers import QuestionPreparer
from cautious_monitor.backbones.tokenisers import token_counts, tokeniser_of
from cautious_monitor.backbones.tokens import (
    TokenBackbone,
    group_by_length,
    masked_mean,
    padded,
    with_mask,
)

DEFAULT_TEMPLATE = "{}\nAnswer:"
_MAX_CHOICE_TOKENS = 256
_USUAL_CONTEXT_TOKENS = 2048
# Each choice token has logits over the whole vocabulary, and each choice a copy of the cache.
_CHOICE_SHARE_OF_BATCH = 1 / 4
_CACHED_TOKENS_PER_BATCH_TOKEN = 8


class CausalBackbone(TokenBackbone):
    """A choice's logit is the sum of its tokens' log-probabilities after the prompt.

    The embedding is the prompt's mean last hidden state. The prompt runs once, and all its choices
    continue from its cache.
    """

    raw_input = "question"
    _usual_tokens = 256

    def __init__(self, source: Pretrained, options: BackboneOptions) -> None:
        runtime = choose_runtime(options)
        template = options.only_template(DEFAULT_TEMPLATE)
        self._with_scores = options.own_head is not False
        self._model = source.model(AutoModelForCausalLM, runtime)
        _keep_sums_precise(self._model)
        tokeniser = tokeniser_of(source.tokenizer())
        arguments = inspect.signature(self._model.forward).parameters
        self._cache_name = "cache" if "cache" in arguments else "past_key_values"

        config = self._model.config.get_text_config()
        context = getattr(config, "max_position_embeddings", _USUAL_CONTEXT_TOKENS)
        choice_limit = min(_MAX_CHOICE_TOKENS, context // 4)
        prompt_limit = min(options.max_tokens or context, context - choice_limit)
        pin = {
            "spec": f"hf-causal:{source.weights.location}",
            **source.weights.identity,
            "templates": [template],
            "max_tokens": prompt_limit,
            "preprocessing": {"pooling": "mean", "max_choice_tokens": choice_limit},
        }
        self._preparer = QuestionPreparer(tokeniser, template, prompt_limit, choice_limit)
        self._prepares_elsewhere = tokeniser.is_portable
        super().__init__(runtime, pin)

    def _examples(self, count: int) -> pa.Array:
        return pa.array([QUESTION] * count)

    def _lengths(self, values: pa.Array) -> Ints:
        return token_counts(values.field("prompt"))

    def _stage(self, values: pa.Array) -> tuple[torch.Tensor, pa.Array]:
        # Padding goes on the left, so that every choice follows its prompt without a gap.
        return self._queue.stage(padded(values.field("prompt"), left=True)), values.field("choices")

    def _forward(self, staged: tuple[torch.Tensor, pa.Array]) -> Output:
        prompts, choices_by_question = staged
        tokens, mask = with_mask(self._runtime.send(prompts))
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

        counts = torch.from_numpy(token_counts(choices_by_question))
        choices = choices_by_question.flatten()
        question_rows = self._runtime.send(torch.arange(len(counts)).repeat_interleave(counts))
        firsts = self._runtime.send(torch.tensor(pc.list_element(choices, 0).to_numpy()).long())
        totals = output.logits[:, -1].log_softmax(dim=1)[question_rows, firsts]
        cache = getattr(output, self._cache_name)
        later_tokens = token_counts(choices) - 1
        longer = np.flatnonzero(later_tokens)
        for places in group_by_length(
            later_tokens[longer],
            int(self._batch_tokens * _CHOICE_SHARE_OF_BATCH),
            max(1, self._batch_tokens * _CACHED_TOKENS_PER_BATCH_TOKEN // mask.shape[1]),
        ):
            group = longer[places].tolist()
            totals[group] += self._continue(choices.take(group), question_rows[group], cache, mask)
        logits = torch.full((len(counts), int(counts.max())), -torch.inf)
        logits[torch.arange(logits.shape[1]) < counts[:, None]] = totals.cpu()
        return embeddings, logits

    def _continue(
        self,
        choices: pa.Array,
        question_rows: torch.Tensor,
        cache: Any,
        prompt_mask: torch.Tensor,
    ) -> torch.Tensor:
        """The log-likelihood of each choice from its second token on."""
        tokens, mask = with_mask(self._runtime.send(torch.from_numpy(padded(choices))))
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
