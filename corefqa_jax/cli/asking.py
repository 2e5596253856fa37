"""`ask` and `resolve`, which read plain text."""

import argparse
import dataclasses
import functools
import logging
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import corefqa_jax
from corefqa_jax.cli import display, options
from corefqa_jax.cli.options import Result
from data_prep.common import limits, locations, writing
from data_prep.common.tally import Tally
from data_prep.common.unwrapping import Unwrapped
from data_prep.coref import mentions
from data_prep.errors import InputError
from data_prep.example import Example
from data_prep.parsing import inputs
from data_prep.parsing.fields import checked_text

if TYPE_CHECKING:
    from corefqa_jax.inference.results import Answer, Candidate, Resolved

_READY = "ready"
_MODEL_HELP = f"{options.MODEL_HELP} (default: the ready model, which knows English only)"

_log = logging.getLogger(__name__)


def _read(path: str, may_be_empty: bool = False) -> str:
    tally = Tally()
    text = inputs.text_of(inputs.unpacked(path, limits.RECORD_BYTES), path, tally, may_be_empty)
    tally.warn(path)
    limits.check_text(text, path)
    return text


def _warn_unless_english(text: str, path: str, model: str) -> None:
    # A few words, or a list of names, say too little about their language.
    if model == _READY and len(words := re.findall(r"\w+", text)) > 30 and not mentions.are_english(words):
        _log.warning("%s does not look like English, and the ready model knows no other language.", path)


def _model_and_questions(args: argparse.Namespace) -> tuple[str, list[str]]:
    model, question = args.model, args.question
    if model and question is None and args.questions is None:
        is_a_model = model == _READY or re.fullmatch(r"[\w.~:-]*/[^\s?]*", model)
        if not (is_a_model or (len(model) < 100 and locations.absolute(model).is_dir())):
            model, question = None, model
    if (question is None) == (args.questions is None) or (model or "").endswith("?"):
        raise InputError("Give one QUESTION, or else --question for each of several.")
    questions = args.questions or [question]
    # With a named model, an empty question is how one tries the paper's empty-question shortcut.
    if not model and not all(each.strip() for each in questions):
        raise InputError("A question is empty.")
    return model or _READY, questions


def _fields(answer: "Answer", passage: str) -> dict[str, Any]:
    from corefqa_jax.inference import results

    marked = (
        "".join(f"[[{text}]]" if is_marked else text for text, is_marked in excerpt)
        for excerpt in results.excerpts(passage, answer)
    )
    return {"answers": list(map(dataclasses.asdict, answer)), "sentences": [" ".join(each.split()) for each in marked]}


def _ask(args: argparse.Namespace) -> Result:
    name, questions = _model_and_questions(args)
    passage = _read(args.passage)
    _warn_unless_english(passage, args.passage, name)
    model = corefqa_jax.load(name)
    examples = [Example(str(n), checked_text(q, "The question"), passage) for n, q in enumerate(questions, 1)]

    def result(question: str, candidates: Sequence["Candidate"]) -> Result:
        found = {"question": question, **_fields(candidates[0].answers, passage), "confidence": candidates[0].score}
        found["calibrated"] = candidates[0].answers.calibrated
        if args.top:
            found["candidates"] = [{**_fields(each.answers, passage), "score": each.score} for each in candidates]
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


def _document(path: str, found: "Resolved") -> Result:
    return {"file": path, "links": list(map(dataclasses.asdict, found)), "resolved": str(found)}


def _resolve(args: argparse.Namespace) -> Result:
    from corefqa_jax.inference.results import Resolved

    if args.out:
        writing.check_output(args.out, args.files, opening=rb'\{"doc_key"')
    texts = [_read(path, may_be_empty=True) for path in args.files]
    load = functools.cache(corefqa_jax.load)
    found = []
    for path, text in zip(args.files, texts, strict=True):
        _warn_unless_english(text, path, args.model)
        found.append(
            load(args.model).resolve(text) if mentions.third_person_places(Unwrapped(text).text) else Resolved((), text)
        )
    result: dict[str, Any] = {"documents": list(map(_document, args.files, found))}
    if args.out:
        lines = zip(args.files, texts, found, strict=True)
        writing.write_json_lines(
            args.out, ({"doc_key": p, "text": t, "clusters": f.clusters} for p, t, f in lines if t)
        )
        result["path"] = args.out
    return result


def _show_document(document: Result, with_name: bool) -> str:
    links, name = document["links"], display.printable(document["file"])
    if not links:
        lack = "has no third-person pronouns" if document["resolved"] else "is empty"
        return f"{name} {lack}, so there is nothing to resolve."
    unlinked = sum(not link["antecedents"] for link in links)
    lines = [f"==> {name} <=="] * with_name + [document["resolved"].rstrip()]
    if unlinked:
        _log.info("%s: no antecedent was found for %s of its %s pronouns.", name, f"{unlinked:,}", f"{len(links):,}")
    return "\n".join(lines)


def _show_resolved(result: Result) -> str:
    shown = [_show_document(each, len(result["documents"]) > 1) for each in result["documents"]]
    return "\n\n".join([*shown, f"Wrote {result['path']}"] if "path" in result else shown)


def add_commands(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "resolve",
        "say what each third-person pronoun of an English text refers to",
        "resolve story.txt --out clusters.jsonl",
        _resolve,
        _show_resolved,
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help="plain text")
    parser.add_argument("--model", default=_READY, metavar="M", help=_MODEL_HELP)
    parser.add_argument("--out", metavar="F.jsonl", help="gets each file's text and clusters, as `convert` reads them")

    parser = options.command(
        commands,
        "ask",
        "answer questions about a text file",
        'ask --passage story.txt "Who found the key?"',
        _ask,
        _show_answers,
    )
    # With nargs="?", argparse would settle both as soon as it had read one.
    parser.add_argument("model", metavar="[MODEL]", help=_MODEL_HELP).required = False
    parser.add_argument("--passage", required=True, metavar="FILE", help="plain text, up to several novels long")
    parser.add_argument("question", metavar="[QUESTION]").required = False
    parser.add_argument("--question", dest="questions", action="append", metavar="Q", help="repeat it for several")
    parser.add_argument("--top", type=options.positive, metavar="N", help="list up to N different answers, best first")
    parser.add_argument("--always", action="store_true", help="give the best span, even if the passage has no answer")
