"""The sentence of its passage that is most like each question."""

import logging
from collections.abc import Sequence

import numpy as np

from data_prep.common import extras, locations, progress
from data_prep.common.occurrences import Range
from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.example import QASet
from data_prep.shortcuts import language

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_LONG_SENTENCE = 600  # Characters.
_TEXTS_AT_ONCE = 1024


class SentenceModel:
    def __init__(self, name: str) -> None:
        if not name.strip():
            raise InputError("--sentence-model is empty. Name a model or a folder.")
        locations.check_model_name(name)
        library = extras.torch_module("sentence_transformers")
        try:
            # JAX claims most of a GPU's memory for the probes that train.
            self._model = library.SentenceTransformer(name, device="cpu")
        except Exception as error:  # The hub, its HTTP client and the file system share no base class.
            raise InputError(
                f"The sentence model {name} could not be loaded ({str(error).splitlines()[0]}). "
                "Check the name and the network."
            ) from error

    def _vectors(self, texts: Sequence[str], tally: Tally) -> dict[str, np.ndarray]:
        ordered = sorted(set(texts), key=lambda text: (len(text), text))
        vectors: dict[str, np.ndarray] = {}
        limit = self._model.max_seq_length
        with progress.bar("Comparing sentences", len(ordered), "sentence", delay=3) as bar:
            for start in range(0, len(ordered), _TEXTS_AT_ONCE):
                some = ordered[start : start + _TEXTS_AT_ONCE]
                found = self._model.encode(some, normalize_embeddings=True, show_progress_bar=False)
                vectors.update(zip(some, found, strict=True))
                if callable(self._model.tokenizer):  # A model of static embeddings has another kind, and cuts nothing.
                    tokens = self._model.tokenizer(some, verbose=False)["input_ids"]
                    tally.add("sentences_cut_by_the_sentence_model", count=sum(len(ids) > limit for ids in tokens))
                bar.update(len(some))
        return vectors

    def closest(self, qa_set: QASet, tally: Tally) -> list[Range | None]:
        """As in the paper: the highest cosine, the later sentence on a tie, and none if all are negative."""
        logging.getLogger(__name__).info("Finding each question's most similar sentence in %s.", qa_set.name)
        sentences = {passage: language.sentences(passage) for passage in dict.fromkeys(e.passage for e in qa_set)}
        texts = {passage: [passage[start:end] for start, end in found] for passage, found in sentences.items()}
        for passage, found in sentences.items():
            if len(found) == 1 and len(passage) > _LONG_SENTENCE:
                tally.add("long_passages_read_as_one_sentence", f"{passage[:60]!r}")
        every = [*(example.question for example in qa_set), *(text for each in texts.values() for text in each)]
        vectors = self._vectors(every, tally)
        chosen: list[Range | None] = []
        for example in qa_set:
            cosines = [float(vectors[text] @ vectors[example.question]) for text in texts[example.passage]]
            cosine, best = max(zip(cosines, sentences[example.passage], strict=True), default=(-1.0, None))
            chosen.append(best if cosine >= 0 else None)
        return chosen
