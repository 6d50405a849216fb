"""Texts and questions to the tokens that a network takes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cautious_monitor.arrays import Bools
from cautious_monitor.backbones.prepared import Batch, PreparedInputs
from cautious_monitor.backbones.tokenisers import Tokeniser, token_counts
from cautious_monitor.records.refusals import Faults

MAX_CHOICES = 1024


@dataclass(frozen=True)
class TextPreparer:
    """Gives a list of tokens for each text."""

    tokeniser: Tokeniser
    template: str
    lower_case: bool
    limit: int

    def prepare(self, inputs: pa.Array) -> PreparedInputs:
        texts = [self.template.replace("{}", text) for text in inputs.to_pylist()]
        texts = [text.lower() for text in texts] if self.lower_case else texts
        tokens, cut = self.tokeniser(texts, self.limit)
        faults = Faults(len(inputs))
        faults.where(token_counts(tokens) == 0, "text", "is empty")
        return _without_faults(tokens, cut, faults)


@dataclass(frozen=True)
class QuestionPreparer:
    """Gives a struct for each question: the tokens of its `prompt` and of its `choices`."""

    tokeniser: Tokeniser
    template: str
    prompt_limit: int
    choice_limit: int

    def prepare(self, inputs: pa.Array) -> PreparedInputs:
        faults = Faults(len(inputs))
        template = self.template.rstrip(" ")  # tokenizers attach a space to the next word
        texts = [template.replace("{}", each) for each in inputs.field("question").to_pylist()]
        prompts, cut = self.tokeniser(texts, self.prompt_limit, "left")

        choices = inputs.field("choices").to_pylist()
        for row, given in enumerate(choices):
            if len(given) > MAX_CHOICES:
                faults.add(row, "choices", f"has {len(given)}, over the limit of {MAX_CHOICES}")
                choices[row] = []
        counts = np.array([len(given) for given in choices], int)
        flat = [choice for given in choices for choice in given]
        answers, answers_cut = self._encode_choices(flat, on_new_line=template.endswith("\n"))

        def in_any_choice(flags: Bools) -> Bools:
            return np.isin(np.arange(len(counts)), np.arange(len(counts)).repeat(counts)[flags])

        faults.where(token_counts(prompts) == 0, "question", "is empty")
        faults.where(in_any_choice(token_counts(answers) == 0), "choices", "holds an empty one")
        faults.where(counts == 0, "choices", "is empty")
        by_question = pa.ListArray.from_arrays(np.r_[0, counts.cumsum()], answers)
        questions = pa.StructArray.from_arrays([prompts, by_question], ["prompt", "choices"])
        return _without_faults(questions, cut | in_any_choice(answers_cut), faults)

    def _encode_choices(self, choices: list[str], on_new_line: bool) -> tuple[pa.Array, Bools]:
        """Tokenises each choice after a dummy prompt, as the start of a text gets other tokens."""
        lead, gap = ("A\n", "") if on_new_line else ("A:", " ")
        skipped = len(self.tokeniser([lead], 16, special=False)[0][0])
        texts = [lead + gap + choice.strip() for choice in choices]
        tokens, cut = self.tokeniser(texts, skipped + self.choice_limit, special=False)
        return pc.list_slice(tokens, skipped), cut


def _without_faults(values: pa.Array, truncated: Bools, faults: Faults) -> PreparedInputs:
    every = Batch(np.arange(len(values)), values, truncated)
    return PreparedInputs(every.take(faults.usable), faults.refusals())
