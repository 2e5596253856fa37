"""`ask`, which reads plain text."""

import argparse
import logging
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from corefqa_jax.cli import display, options
from corefqa_jax.cli.options import Result
from corefqa_jax.storage.exports import READY, SHIPPED
from data_prep.common import limits, locations
from data_prep.common.tally import Tally
from data_prep.coref import mentions
from data_prep.errors import InputError
from data_prep.example import Example
from data_prep.parsing import inputs
from data_prep.parsing.fields import checked_text

if TYPE_CHECKING:
    from corefqa_jax.inference.results import Candidate

MODEL_HELP = f"{options.MODEL_HELP} (default: the ready model, which knows English only)"

_log = logging.getLogger(__name__)


def _read(path: str) -> str:
    tally = Tally()
    text = inputs.text_of(inputs.unpacked(path, limits.RECORD_BYTES), path, tally)
    tally.warn(path)
    limits.check_text(text, path)
    return text


def warn_unless_english(text: str, path: str, model: str) -> None:
    # A few words, or a list of names, say too little about their language.
    if model in SHIPPED and len(words := re.findall(r"\w+", text)) > 30 and not mentions.are_english(words):
        _log.warning("%s does not look like English, and the ready model knows no other language.", path)


def _model_and_questions(args: argparse.Namespace) -> tuple[str, list[str]]:
    model, question = args.model, args.question
    if model and question is None and args.questions is None:
        is_a_model = model in SHIPPED or re.fullmatch(r"[\w.~:-]*/[^\s?]*", model)
        if not (is_a_model or (len(model) < 100 and locations.absolute(model).is_dir())):
            model, question = None, model
    if (question is None) == (args.questions is None) or (model or "").endswith("?"):
        raise InputError("Give one QUESTION, or else --question for each of several.")
    questions = args.questions or [question]
    # With a named model, an empty question is how one tries the paper's empty-question shortcut.
    if not model and not all(each.strip() for each in questions):
        raise InputError("A question is empty.")
    return model or READY, questions


def _ask(args: argparse.Namespace) -> Result:
    name, questions = _model_and_questions(args)
    passage = _read(args.passage)
    warn_unless_english(passage, args.passage, name)
    model = options.load(name, args)
    examples = [Example(str(n), checked_text(q, "The question"), passage) for n, q in enumerate(questions, 1)]

    def result(question: str, candidates: Sequence["Candidate"]) -> Result:
        found = {"question": question, **candidates[0].answers.to_dict()}
        if args.top:
            found["candidates"] = [each.to_dict() for each in candidates]
        return found

    found = list(map(result, questions, model.candidates_of(examples, args.top or 1, args.always)))
    return {"results": found} if args.questions else found[0]


def _show_answer(answer: Result, confidence: str) -> str:
    spans = answer["answers"]
    parts = " + ".join(display.quoted(span["text"]) for span in spans) or "The passage holds no answer."
    places = ["characters " + ", ".join(f"{span['start']}-{span['end']}" for span in spans)] * bool(spans)
    notes = [f"one answer in {len(spans)} parts"] * (len(spans) > 1) + [confidence, *places]
    return "\n    ".join([f"{parts}  ({'; '.join(notes)})", *map(display.printable, answer["sentences"])])


def _show_answers(result: Result) -> str:
    if "results" in result:
        return "\n\n".join(f"{display.quoted(each['question'])}\n{_show_answers(each)}" for each in result["results"])
    name = "confidence" if result["calibrated"] else "uncalibrated confidence"
    if "candidates" not in result:
        return _show_answer(result, f"{name} {result['confidence']:.2f}")
    numbered = enumerate(result["candidates"], 1)
    return "\n".join(f"{rank}. " + _show_answer(each, f"{name} {each['score']:.2f}") for rank, each in numbered)


def add_commands(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "ask",
        "answer questions about a text file",
        'ask --passage story.txt "Who found the key?"',
        _ask,
        _show_answers,
    )
    # With nargs="?", argparse would settle both as soon as it had read one.
    parser.add_argument("model", metavar="[MODEL]", help=MODEL_HELP).required = False
    parser.add_argument("--passage", required=True, metavar="FILE", help="plain text, up to several novels long")
    parser.add_argument("question", metavar="[QUESTION]").required = False
    parser.add_argument("--question", dest="questions", action="append", metavar="Q", help="repeat it for several")
    options.add_reader(parser)
    parser.add_argument("--top", type=options.positive, metavar="N", help="list up to N different answers, best first")
    parser.add_argument("--always", action="store_true", help="give the best span, even if the passage has no answer")
