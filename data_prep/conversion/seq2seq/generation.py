"""Questions from a sequence-to-sequence model, as for the paper's CoNLL_bart."""

import contextlib
import logging
import re
import sqlite3
from collections.abc import Sequence
from typing import Any

from data_prep.common import extras, hashing, locations, progress, reading
from data_prep.common.locations import Path
from data_prep.conversion import wording
from data_prep.conversion.pairs import Pair
from data_prep.conversion.seq2seq import prompts, round_trip
from data_prep.conversion.wording import Skip
from data_prep.coref import mentions
from data_prep.errors import InputError

MARKER = "corefqa_generator.json"
FORMAT_VERSION = 1
MAX_PROMPT_TOKENS = 256

_SEARCH = {"length_penalty": 1.0, "min_new_tokens": 1, "max_new_tokens": 100, "no_repeat_ngram_size": 3}
_QUESTION_WORDS = {"who", "whom", "whose", "what", "which", "where", "when", "why", "how"}
_AFTER_AN_OBJECT = """
    a an the that this his her their my your to in on at of for with from by into about as than like up down out off
    over away again and or but if when while so not how what very too now then here there was is had
""".split()
_POSSESSIVES = ("my", "your", "his", "its", "our", "their", "thy")

_log = logging.getLogger(__name__)


def load(name: str, task: str = "Seq2SeqLM") -> tuple[Any, Any]:
    """A model for one of transformers' tasks, and its tokenizer."""
    extras.torch_module("torch")
    import transformers

    locations.check_model_name(name)
    try:
        loader = getattr(transformers, f"AutoModelFor{task}")
        model, loading = loader.from_pretrained(name, dtype="float32", output_loading_info=True)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except Exception as error:  # The hub, its HTTP client and transformers share no base class.
        raise InputError(
            f"{name} could not be loaded as a {task} model ({str(error).splitlines()[0]:.200}). Check the name."
        ) from error
    if loading["missing_keys"]:
        raise InputError(f"{name} lacks the weight {min(loading['missing_keys'])}, so it is no trained {task} model.")
    return model, tokenizer


def _is_possessive(pair: Pair) -> bool:
    _, anaphor, after = pair.document.around(pair.anaphor)
    following = re.match(r" (\w+)", after)
    # "Her" is a possessive before a noun, and an object before a function word or a stop.
    her = anaphor.lower() == "her" and following and following[1] not in _AFTER_AN_OBJECT
    return bool(her) or anaphor.lower() in _POSSESSIVES or mentions.without_possessive(anaphor) != anaphor


def _stand_in(pair: Pair) -> str:
    """The antecedent, in the form that can take the anaphor's place in its sentence."""
    return mentions.without_possessive(pair.answer_texts[0]) + ("'s" if _is_possessive(pair) else "")


def judged(question: str, pair: Pair) -> str | Skip:
    """The generated text as a question, or why it is none."""
    question = re.sub(r"\s+\?$", "?", " ".join(question.split()))
    sentence = "".join(pair.document.around(pair.anaphor))
    if wording.holds(sentence, question):
        return Skip("copy_of_the_sentence")
    yes_or_no = pair.document.english and not _QUESTION_WORDS & set(wording.words(question))
    if yes_or_no or not question.endswith(("?", "？", "؟")):
        return Skip("not_a_question")
    return wording.unless_it_gives_the_answer(question, pair)


def _misfit(question: str, pair: Pair) -> Skip | None:
    """What a QA model would let pass: it takes "Ada's" as the answer to "What eyes shone?"."""
    used, anaphor = set(wording.words(question)), pair.document.text_of(pair.anaphor).lower()
    if used & wording.SPEAKERS:
        return Skip("depends_on_the_speaker")
    about_a_person = bool(used & {"who", "whom", "whose"})
    other_kind = anaphor in (wording.FOR_THINGS if about_a_person else wording.FOR_PEOPLE)
    return Skip("wrong_question_word") if other_kind or _is_possessive(pair) != ("whose" in used) else None


class Generator:
    """Every batch's output goes to a cache on disk, so that a run that is stopped loses one batch at most."""

    def __init__(self, name: str, prompt: str | None, beams: int, checker: str | None = None) -> None:
        marker = Path(name) / MARKER
        trained_with = reading.read_versioned(marker, FORMAT_VERSION)["prompt"] if marker.exists() else "paper"
        self.prompt = prompt or trained_with
        prompts.check(self.prompt)
        self._search = _SEARCH | {"num_beams": beams, "do_sample": False}
        self._model, self._tokenizer = load(name)
        self._torch = extras.torch_module("torch")
        # Weights, and not a name, so that a model trained again in the same folder is another model.
        sums = [weight.detach().numpy().sum(dtype="float64").item() for weight in self._model.parameters()]
        self.identity = hashing.digest([sums, self._search])
        self._model.to("cuda" if self._torch.cuda.is_available() else "cpu").eval()
        self._checker = None
        if checker:
            reader, tokenizer = load(checker, "QuestionAnswering")
            self._checker = round_trip.Checker(reader.to(self._model.device), tokenizer)
        self._batch_size = 64 if self._torch.cuda.is_available() else 8
        _log.info("Generating on %s with the prompt %r.", self._model.device, self.prompt)

    def _generate(self, texts: Sequence[str]) -> list[str]:
        inputs = self._tokenizer(list(texts), padding=True, return_tensors="pt", return_token_type_ids=False)
        with self._torch.inference_mode():
            ids = self._model.generate(**inputs.to(self._model.device), **self._search)
        return self._tokenizer.batch_decode(ids, skip_special_tokens=True)

    def _generate_all(self, lengths: dict[str, int]) -> dict[str, str]:
        path = locations.cache_folder("questions") / f"{self.identity[:32]}.sqlite"
        try:
            with contextlib.closing(sqlite3.connect(path, timeout=60)) as cache:
                cache.execute("CREATE TABLE IF NOT EXISTS made (prompt TEXT PRIMARY KEY, question TEXT)")
                made = {text: question for text, question in cache.execute("SELECT * FROM made") if text in lengths}
                left = sorted(lengths.keys() - made.keys(), key=lambda text: (-lengths[text], text))
                with progress.bar("Generating", len(lengths), "question", initial=len(made)) as bar:
                    for start in range(0, len(left), self._batch_size):
                        batch = left[start : start + self._batch_size]
                        new = dict(zip(batch, self._generate(batch), strict=True))
                        with cache:
                            cache.executemany("INSERT OR REPLACE INTO made VALUES (?, ?)", new.items())
                        made |= new
                        bar.update(len(batch))
        except sqlite3.Error as error:
            raise InputError(f"The cache {path} cannot be used ({error}). Remove it, or set COREFQA_CACHE.") from error
        return made

    def _checked(self, question: str | Skip, pair: Pair) -> str | Skip:
        if isinstance(question, Skip) or not self._checker:
            return question
        if pair.document.english and (fault := _misfit(question, pair)):
            return fault
        before, _, after = pair.document.around(pair.anaphor)
        accepted = self._checker.accepts(question, before, _stand_in(pair), after)
        return question if accepted else Skip("asks_about_something_else")

    def __call__(self, pairs: Sequence[Pair]) -> list[str | Skip]:
        texts = [prompts.fill(self.prompt, *pair.document.around(pair.anaphor), _stand_in(pair)) for pair in pairs]
        lengths = {text: len(self._tokenizer(text, verbose=False)["input_ids"]) for text in texts}
        made = self._generate_all({text: size for text, size in lengths.items() if size <= MAX_PROMPT_TOKENS})
        return [
            self._checked(judged(made[text], pair), pair) if text in made else Skip("sentence_too_long")
            for text, pair in zip(texts, pairs, strict=True)
        ]
