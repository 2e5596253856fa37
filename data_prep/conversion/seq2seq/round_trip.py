"""Checking that a generated question asks about the right phrase, by having a QA model answer it.

The model reads the one sentence with the antecedent in the anaphor's place. That takes no coreference, so the check
does not favour pairs that are easy to resolve.
"""

from typing import Any

from data_prep.common import extras

_LEAST_PROBABILITY = 0.5


class Checker:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model, self._tokenizer = model, tokenizer

    def accepts(self, question: str, before: str, phrase: str, after: str) -> bool:
        """Whether the answer more likely than not starts and ends inside `phrase`."""
        inputs = self._tokenizer(
            question,
            before + phrase + after,
            truncation="only_second",
            return_offsets_mapping=True,
            return_tensors="pt",
        )
        offsets = inputs.pop("offset_mapping")[0].tolist()
        inside = [
            at
            for at, (side, (start, end)) in enumerate(zip(inputs.sequence_ids(), offsets, strict=True))
            if side == 1 and start < len(before + phrase) and end > len(before)
        ]
        with extras.torch_module("torch").inference_mode():
            output = self._model(**inputs.to(self._model.device))
        first, last = (logits[0].softmax(0)[inside].sum().item() for logits in (output.start_logits, output.end_logits))
        return first * last > _LEAST_PROBABILITY
