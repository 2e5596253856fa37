"""Scoring any system: reading its answers, and what `score` makes of them."""

import collections
import dataclasses
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any, NotRequired

import data_prep
from corefqa_jax.scoring import (
    breakdown,
    conll,
    conll_results,
    consistency,
    extraction,
    gap,
    pooling,
    predicted_clusters,
    predictions,
    responses,
    results_folder,
    scores,
)
from corefqa_jax.scoring import slices as slicing
from corefqa_jax.scoring.predictions import Leaks, Source
from data_prep.common import locations, writing
from data_prep.common.locations import Path, PathLike
from data_prep.common.tally import Tally
from data_prep.coref.annotated import Corpus
from data_prep.datasets import catalog, corpora
from data_prep.errors import InputError
from data_prep.example import NO_ANSWER_WORDS, Answer, AnswerMode, Example, QASet
from data_prep.parsing import by_id
from data_prep.parsing.fields import Fields
from data_prep.qa import columns as named_columns
from data_prep.qa import in_memory, offsets
from data_prep.qa.columns import Columns

OTHER_READER = "other"
"""What a report has as the reader of a system that was only scored here."""

_ONLY_SCORED = {"model": "", "weights": "", "unfinished": None, "settings": {"reader": OTHER_READER}}
_MOST_MISSING = 0.05

_log = logging.getLogger(__name__)

Texts = list[list[str] | None]
"""An answer for each example, or None where it is missing."""


class ScoreResult(scores.Summary, Leaks):
    """What `score` returns.

    `unknown` counts the predictions for ids that the set lacks, and `notes` what reading them found. `extracted`
    counts the answers that each rule changed. `f1_if_extracted` is there if that is a point or more from `f1`.
    """

    unknown: int
    failed_requests: int
    notes: dict[str, int]
    extracted: NotRequired[dict[str, int]]
    f1_if_extracted: NotRequired[float]
    path: NotRequired[str]
    by_probes: NotRequired[list[str]]
    by: NotRequired[dict[str, dict[str, scores.Means]]]
    slices: NotRequired[dict[str, scores.Means]]
    consistency: NotRequired[consistency.Consistency]


class CorpusResult(conll.Summary):
    """What `score` returns for a corpus."""

    metric: str
    path: NotRequired[str]


@dataclasses.dataclass(frozen=True)
class Answers:
    """`given` are as the system wrote them, and `texts` as they are scored."""

    given: Texts
    texts: Texts
    rows: list[scores.ScoredRow]
    unknown: int
    notes: dict[str, int]
    extracted: dict[str, int] | None
    f1_if_extracted: float | None
    leaks: Leaks


def _aligned(
    gold: QASet, given: predictions.Predictions, name: str, allow_missing: bool, notes: Mapping[str, int]
) -> tuple[Texts, int]:
    """A system's answer to each example, and how many of its ids the set lacks."""
    ids = dict.fromkeys(example.id for example in gold)
    missing = [key for key in ids if key not in given]
    unknown = [key for key in given if key not in ids]
    if missing:
        lack = f"{name}: no answer for {len(missing):,} of the {len(ids):,} ids of {gold.name} (such as {missing[0]})"
        if len(missing) > _MOST_MISSING * len(ids) and not allow_missing:
            remedy = "Check that they are for this set"
            if failed := notes.get(responses.FAILED):
                remedy = f"Send the {failed:,} failed requests again"
            elif notes.keys() & responses.UNANSWERED:
                remedy = "Send again the requests that were refused or stopped"
            raise InputError(f"{lack}. {remedy}, or pass --allow-missing to score those as 0.")
        _log.warning("%s. They score 0.", lack)
    if unknown:
        _log.warning("%s: %d ids (such as %a) are not in %s.", name, len(unknown), unknown[0], gold.name)
    if not any(map(any, given.values())):
        _log.warning("%s: every prediction is empty.", name)
    if gold.answer_mode == "alternatives" and (several := sum(len(spans) > 1 for spans in given.values())):
        _log.warning(
            "%s: %d predictions have several spans. Each is scored as one answer, not as n-best.", name, several
        )
    spans = {key: [span for span in answer if span not in NO_ANSWER_WORDS] for key, answer in given.items()}
    return [spans.get(example.id) for example in gold], len(unknown)


def _extracted(gold: QASet, given: Texts) -> tuple[Texts, dict[str, int]]:
    texts: Texts = []
    rules_by_id = {}
    for example, answer in zip(gold, given, strict=True):
        if answer is not None:
            answer, rules_by_id[example.id] = extraction.extract(answer, example, gold.answer_mode == "parts")
        texts.append(answer)
    used = collections.Counter(rule for rules in rules_by_id.values() for rule in sorted(rules))
    return texts, dict(used.most_common())


def _f1(rows: Sequence[scores.ScoredRow]) -> float:
    return float(pooling.f1_values(scores.by_id(rows)).mean())


def _by_id(given: Any, gold: QASet) -> dict[str, Any]:
    """From a mapping, from rows with an id and a prediction, or from a list in the set's order."""
    if isinstance(given, Sequence) and all(isinstance(row, Mapping) for row in given):
        rows = [Fields(dict(row), f"The predictions, [{number}]") for number, row in enumerate(given)]
        given = {row.text("id"): row.get(row.key("prediction_text") or "prediction") for row in rows}
    elif isinstance(given, Sequence) and len(given) == len(gold):
        given = {example.id: answer for example, answer in zip(gold, given, strict=True)}
    elif not isinstance(given, Mapping):
        raise InputError(
            f"Give predictions as a file, a mapping from ids, or a list of one for each of the {len(gold):,} questions."
        )
    return {
        key: [getattr(part, "text", part) for part in answer] if isinstance(answer, list) else answer
        for key, answer in given.items()
    }


def _leaks(source: Source, found: predictions.Predictions, gold: QASet) -> Leaks:
    if isinstance(source, Mapping):
        return predictions.leaks_in({})
    path = locations.absolute(source)
    is_in_results = path.name == results_folder.PREDICTIONS and writing.kind_of(path.parent) == results_folder.KIND
    stored = results_folder.read_scores(path.parent) if is_in_results else None
    if stored and stored["gold_checksum"] == gold.checksum:
        return predictions.leaks_in(stored)
    return predictions.leaks_beside(path, found, gold)


def read(
    gold: QASet, source: Source, metric: str, allow_missing: bool, extract: bool, columns: Columns | None = None
) -> Answers:
    """One system's answers to the set, scored."""
    source = source if isinstance(source, str | os.PathLike) else _by_id(source, gold)
    name, tally = "The predictions" if isinstance(source, Mapping) else str(source), Tally()
    if not isinstance(source, Mapping) and locations.absolute(source).is_dir():
        source = results_folder.predictions_in(locations.absolute(source), gold)
    found = predictions.read(source, gold, tally, columns)
    leaks = _leaks(source, found, gold)
    given, unknown = _aligned(gold, found, name, allow_missing, tally.counts)
    texts, rules = _extracted(gold, given)
    if metric == "gap":
        scored = zip(texts if extract else given, gold, strict=True)
        if count := sum(gap.names_neither(answer or (), example) for answer, example in scored):
            _log.warning("%s: %d answers name neither candidate, and count as FALSE for both.", name, count)
    rows = scores.score_rows(gold, texts if extract else given, metric)
    if extract:
        return Answers(given, texts, rows, unknown, tally.counts, rules, None, leaks)
    other = _f1(scores.score_rows(gold, texts, metric) if rules else rows)
    differs = abs(other - _f1(rows)) >= 1
    if differs and other > _f1(rows):
        _log.warning("%s: with --extract, which takes answers out of free text, F1 would be %.2f.", name, other)
    return Answers(given, given, rows, unknown, tally.counts, None, other if differs else None, leaks)


def _row(example: Example, given: list[str] | None, texts: list[str] | None) -> dict[str, Any]:
    """A span is marked at its first occurrence, since the system names none."""
    spans = [offsets.locate(Answer(text), example.passage, "", Tally()) for text in texts or () if text.strip()]
    return {
        "question": example.question,
        "answers": [
            {"text": s.text, "start": s.start, "end": None if s.start is None else s.start + len(s.text)} for s in spans
        ],
        "past_first_window": False,
        "gold": [dataclasses.asdict(answer) for answer in example.answers or ()],
    } | ({"response": given} if given != texts else {})


def _write(folder: Path, gold: QASet, found: Answers, summary: ScoreResult) -> None:
    about = {
        "format_version": results_folder.FORMAT_VERSION,
        "gold_checksum": gold.checksum,
        "paper_set": catalog.paper_set(gold),
        **_ONLY_SCORED,
    }
    rows = ({**row, **rest} for row, rest in zip(found.rows, map(_row, gold, found.given, found.texts), strict=True))
    results_folder.write(folder, gold, found.texts, rows, about | summary)


def _check_out(out: PathLike, folder: Path, predictions: Source | Corpus) -> None:
    writing.check_replaceable(folder, results_folder.KIND)
    if isinstance(predictions, str | os.PathLike) and locations.is_inside(predictions, folder):
        raise InputError(f"{predictions} is inside {folder}, which would be replaced. Choose another --out.")
    for other in locations.children(folder.parent):
        held = results_folder.read_scores(other) if other.is_dir() else None
        if held and held["settings"]["reader"] != OTHER_READER:
            raise InputError(f"{out} holds the results of {held['model']}. Give each system its own --out.")


def _score_corpus(
    gold: Any,
    predictions: Source | Corpus,
    allow_missing: bool,
    data_dir: PathLike | None,
    out: PathLike | None,
    ends: str | None,
) -> CorpusResult:
    if not isinstance(gold, str | os.PathLike | Corpus):
        raise InputError(f"The metric {conll.NAME} is for a coreference corpus, and these are questions.")
    corpus = corpora.read(gold, data_dir, ends=ends)
    conll.check_scorable(corpus)
    folder = Path(out or "") / in_memory.folder_name(
        corpus.name if isinstance(gold, Corpus) else locations.absolute(gold)
    )
    if out:
        _check_out(out, folder, predictions)
    clusters = predicted_clusters.aligned(corpus, predicted_clusters.read(predictions, data_dir, ends), allow_missing)
    if not out:
        return {**conll.summarize(corpus, clusters), "metric": conll.NAME}
    return {**conll_results.write(folder, corpus, clusters, _ONLY_SCORED), "metric": conll.NAME, "path": str(folder)}


def score(
    gold: in_memory.Source | Corpus,
    predictions: Source | Corpus,
    *,
    metric: str | None = None,
    allow_missing: bool = False,
    data_dir: PathLike | None = None,
    answers: AnswerMode | None = None,
    originals: tuple[in_memory.Source, Source] | None = None,
    by: PathLike | None = None,
    extract: bool = False,
    out: PathLike | None = None,
    columns: str | Columns | None = None,
    slices: bool = False,
    slices_from: by_id.Source | None = None,
    ends: str | None = None,
) -> ScoreResult | CorpusResult:
    """Scores any system's predictions, and returns what `corefqa score --json` prints.

    Args:
        gold: A QA file, a prepared set's name, or a sequence of `Example`s or of rows. Or a coreference corpus.
        predictions: A predictions file, a folder of results, a mapping from id to an answer, or a list of answers in
            the set's order. An answer is a string, a list of strings, or what a model's `answer` returns. For a
            corpus, its documents with predicted clusters, in any corpus format.
        metric: "quoref", "squad", "multispanqa", "gap", "characters" or "conll"; by default, the one that suits.
        allow_missing: Score even if over 5% of the questions have no prediction.
        data_dir: Where prepared sets are.
        answers: Whether several gold answers are "parts" or "alternatives".
        originals: For a contrast set's consistency, the gold and the predictions of the questions that it perturbs.
        by: An audit of the set. `by` in the result then holds, for each probe and for "any", the scores on the
            questions that are "solved" and "unsolved"; `by_probes` says what each probe used.
        extract: Take each answer out of free text, such as a language model writes.
        out: A folder for this system, which `report` and `compare` take, and whose name is that of its row.
        columns: For tables with names of their own, the column of each role. "prediction" is in the predictions, and
            "id" in either.
        slices: Also score each kind of question.
        slices_from: Slices of your own: a table of id and label, or a mapping from one to the other.
        ends: For a corpus in JSON Lines that counts words, whether a mention's end is "inclusive" or "exclusive".
    """
    is_corpus = not columns and corpora.is_corpus(gold, data_dir)
    if is_corpus or metric == conll.NAME or isinstance(gold, Corpus) or isinstance(predictions, Corpus):
        for_questions = {
            f"--metric {metric}": metric not in (None, conll.NAME),
            **{"--answers": answers, "--originals": originals, "--by": by, "--extract": extract},
            **{"--columns": columns, "--slices": slices, "--slices-from": slices_from},
        }
        if flag := next(filter(for_questions.get, for_questions), None):
            raise InputError(f"{flag} is for questions, and a corpus is scored by its clusters. Leave it out.")
        return _score_corpus(gold, predictions, allow_missing, data_dir, out, ends)
    named = named_columns.parse(columns)
    of_gold = {role: name for role, name in named.items() if role != "prediction"}
    if of_gold.keys() == {"id"} and "prediction" in named:
        of_gold = {}
    qa_set = data_prep.read(gold, data_dir=data_dir, answers=answers, columns=of_gold)
    scores.check_scorable(qa_set)
    metric = scores.choose_metric(qa_set, metric)
    folder = Path(out or "") / in_memory.folder_name(gold)
    if out:
        _check_out(out, folder, predictions)
    found = read(qa_set, predictions, metric, allow_missing, extract, named)
    summary: ScoreResult = {
        **scores.summarize(found.rows, qa_set, metric),
        "unknown": found.unknown,
        "failed_requests": found.notes.get(responses.FAILED, 0),
        "notes": found.notes,
        **found.leaks,
    }
    if found.extracted is not None:
        summary["extracted"] = found.extracted
    if found.f1_if_extracted is not None:
        summary["f1_if_extracted"] = found.f1_if_extracted
    counted = scores.by_id(found.rows)
    if by:
        audit = breakdown.read(by)
        summary["by_probes"] = breakdown.models(audit.summary)
        summary["by"] = {
            probe: {side: scores.means([counted[index] for index in indices]) for side, indices in sides.items()}
            for probe, sides in audit.groups_of(qa_set).items()
        }
    if sliced := slicing.of_set(qa_set, slices, slices_from):
        summary["slices"] = {name: scores.means([counted[at] for at in indices]) for name, indices in sliced.items()}
    if originals:
        first = data_prep.read(originals[0], data_dir=data_dir, answers=answers)
        scores.check_scorable(first)
        if not (wanted := consistency.original_ids(qa_set)) or not wanted <= {example.id for example in first}:
            raise InputError(f"{first.name} does not hold the questions that {qa_set.name} names under original_id.")
        first_rows = read(first, originals[1], metric, allow_missing, extract).rows
        summary["consistency"] = consistency.measure(qa_set, found.rows, first_rows)
    if out:
        _write(folder, qa_set, found, summary)
        summary["path"] = str(folder)
    return summary
