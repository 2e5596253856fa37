"""From coreference corpora to QA data: each anaphor gives a question that its antecedent answers."""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from data_prep.common import hashing, writing
from data_prep.common.locations import PathLike
from data_prep.common.tally import Tally
from data_prep.conversion import dec, pairs, wording
from data_prep.conversion.pairs import Pair
from data_prep.conversion.rules import asking
from data_prep.conversion.seq2seq import generation
from data_prep.conversion.wording import Skip, Writer
from data_prep.coref import corpus
from data_prep.coref.document import Document, Span
from data_prep.datasets import records
from data_prep.errors import InputError
from data_prep.example import Answer, AnswerMode, Example, QASet, WrittenSet
from data_prep.qa import squad

QUESTIONS = ("dec", "bart", "rules")
_OPENING = rb'(?s)\{\s*"answer_mode".*?"conversion": \{(?!.*"split": \{)'
"""Of the files that `convert` writes, and not of the parts that `split` makes of them."""
_PAPERS_BEAMS = 10


class ConversionResult(WrittenSet):
    """`skipped` counts, by reason, the mentions that gave no question. `mentions` includes any unlinked pronouns."""

    documents: int
    mentions: int
    skipped: dict[str, int]


def _chain_texts(document: Document) -> list[list[str]]:
    """The same for the same annotation, however a format splits the words."""
    return sorted(sorted("".join(document.words[slice(*span)]) for span in chain) for chain in document.chains)


def _distinct(documents: Sequence[Document], skipped: Tally, notes: Tally) -> Iterator[Document]:
    by_key: dict[str, Document] = {}
    for document in documents:
        if (twin := by_key.setdefault(document.key, document)) is document:
            yield document
        elif _chain_texts(twin) != _chain_texts(document):
            raise InputError(
                f"The document {document.name} is there twice, with different chains: at {twin.place}, and at "
                f"{document.place}. They would give different answers, so convert one annotation at a time."
            )
        else:
            skipped.add("repeated_document", count=sum(map(len, document.chains)))
            notes.add("repeated_documents_skipped", f"{document.place} repeats {twin.place}")


def _source_names(documents: Sequence[Document], notes: Tally) -> dict[Document, str]:
    """One text under two names, as LitBank's two releases have it, is one source for splits and intervals."""
    by_text: dict[str, Document] = {}
    names = {}
    for document in documents:
        twin = by_text.setdefault(document.bare_text, document)
        # A few words, such as a greeting that is a part by itself, can recur by chance.
        same = twin.name != document.name and len(document.words) > 50
        notes.add("same_text_under_two_names", f"{document.place} and {twin.place}", count=same)
        names[document] = twin.name if same else document.name
    return names


def _unambiguous(written: dict[Pair, str], tally: Tally) -> dict[Pair, str]:
    """Words that ask about two entities of one passage are dropped. Asked twice of one entity, they stay once."""
    asked = collections.defaultdict(list)
    for pair, question in written.items():
        asked[pair.document, tuple(wording.words(question))].append(pair)
    kept = set()
    for same in asked.values():
        passages = set()
        for pair in same:
            first, after = pair.passage
            if any(other.chain != pair.chain and first <= other.anaphor[0] < after for other in same):
                tally.add("ambiguous_question")
            elif pair.passage in passages:
                tally.add("repeated_question")
            else:
                passages.add(pair.passage)
                kept.add(pair)
    return {pair: question for pair, question in written.items() if pair in kept}


def _ask(found: list[Pair], write: Writer, sample: int | None, costly: bool, tally: Tally) -> dict[Pair, str]:
    """Questions for the pairs, in their order, up to `sample`. A costly writer sees no more than it must."""
    written: dict[Pair, str] = {}
    done = 0
    while done < len(found) and (wanted := (sample or len(found)) - len(_unambiguous(written, Tally()))) > 0:
        batch = found[done : done + max(wanted, 16)] if costly else found
        for pair, question in zip(batch, write(batch), strict=True):
            if isinstance(question, Skip):
                tally.add(question.reason)
            else:
                written[pair] = question
        done += len(batch)
    kept = list(_unambiguous(written, tally).items())
    tally.add("not_sampled", count=len(found) - done + len(kept[sample or len(kept) :]))
    return dict(kept[:sample])


def _example(pair: Pair, question: str, label: str, source: str, text_of: Callable[[Document, Span], str]) -> Example:
    document = pair.document
    shift = document.starts[pair.passage[0]]
    start, end = document.characters(pair.anaphor)
    return Example(
        id=hashing.digest([document.key, pair.anaphor, label])[:40],
        question=question,
        passage=text_of(document, pair.passage),
        answers=tuple(Answer(document.text_of(span), document.starts[span[0]] - shift) for span in pair.antecedents),
        document=source,
        anaphor=(start - shift, end - shift),
    )


def convert(
    corpora: PathLike | Sequence[PathLike],
    name: str | None = None,
    *,
    out: PathLike | None = None,
    questions: str = "dec",
    antecedent: str = "closest",
    anaphors: str = "all",
    unlinked: bool = False,
    sample: int | None = None,
    challenge: bool = False,
    english: bool = False,
    ends: str | None = None,
    pronoun_tags: str | Sequence[str] = (),
    max_words: int = 350,
    seed: int = 0,
    generator: str | None = None,
    prompt: str | None = None,
    beams: int | None = None,
    checker: str | None = None,
    data_dir: PathLike | None = None,
    replace: bool = False,
) -> ConversionResult:
    """Converts coreference corpora, and returns what `corefqa convert --json` prints.

    Every mention is accounted for: `questions` and the counts in `skipped` add up to `mentions`.

    Args:
        corpora: Files, or folders of them.
        name: Write a prepared set of this name. Give this or `out`.
        out: Write a JSON file in the Quoref layout.
        questions: "dec" marks the anaphor in its sentence; "bart" asks `generator`; "rules" rewrites the parse.
        antecedent: The answer: the "closest" earlier mention that is no pronoun, the chain's "first" such
            mention, "both" as alternatives, or the nearest earlier "name". With "chain", the entity's nearest mentions
            of any kind are alternatives, and a pronoun that has none is unanswerable.
        anaphors: Which mentions are asked about: "all", "pronouns", or English "third-person" pronouns.
        unlinked: Also ask about third-person pronouns that are in no chain, as unanswerable. This is for a corpus
            that marks every pronoun that refers, as OntoNotes does and LitBank does not.
        sample: Keep this many questions, drawn by `seed`.
        challenge: Keep only pairs in different sentences whose antecedent is the more informative.
        english: The corpora are English, however few common English words they have.
        ends: In jsonlines, whether a mention's end is "inclusive" or "exclusive". Needed if the data does not show.
        pronoun_tags: For a tag set that is not known, how the tags of pronouns start.
        max_words: The longest passage; 0 for whole documents.
        seed: For `sample`.
        generator: A sequence-to-sequence model's name or folder.
        prompt: The generator's input: "paper", "hl", "hl-antecedent" or a template. By default, the one that
            `train-generator` used, or else the paper's.
        beams: The width of the generator's beam search; by default 10.
        checker: An extractive-QA model. A generated question is kept only if this finds it to ask about the anaphor.
        data_dir: Where prepared sets are.
        replace: Take the place of a prepared set of that name that holds other questions.
    """
    sources = [corpora] if isinstance(corpora, str | os.PathLike) else corpora
    if questions not in QUESTIONS or antecedent not in pairs.ANTECEDENTS:
        raise InputError(f"questions must be one of {QUESTIONS}, and antecedent one of {pairs.ANTECEDENTS}.")
    if anaphors not in pairs.ANAPHORS:
        raise InputError(f"anaphors must be one of {pairs.ANAPHORS}.")
    if (unlinked or antecedent == "chain") and (questions != "dec" or challenge):
        raise InputError("--unlinked and --antecedent chain are for --questions dec, without --challenge.")
    if any(each is not None and each < 1 for each in (sample, beams)) or max_words < 0:
        raise InputError("--sample and --beams must be at least 1, and --max-words at least 0.")
    if questions == "bart" and not generator:
        raise InputError(
            "--questions bart needs --generator MODEL. The paper's is on no hub: make one with "
            "`corefqa train-generator`, or use --questions rules."
        )
    if questions != "bart" and (generator or prompt or beams or checker):
        raise InputError(
            "--generator, --prompt, --beams and --checker are for --questions bart. Add that, or leave them out."
        )
    if (name is None) == (out is None):
        raise InputError("Give either --name for a prepared set, or --out for a JSON file.")
    if name is not None:
        records.check_name(name, data_dir)
    tags = pronoun_tags.split(",") if isinstance(pronoun_tags, str) else pronoun_tags
    read = corpus.read(sources, english, ends, [tag.strip() for tag in tags if tag.strip()])
    if out is not None:
        writing.check_output(out, read.paths, _OPENING)

    skipped, notes = Tally(), Tally()
    names = _source_names(list(_distinct(read.documents, skipped, notes)), notes)
    wanted = pairs.Selection(antecedent, max_words, challenge, anaphors, unlinked)
    found = [pair for document in names for pair in pairs.find(document, wanted, skipped)]
    settings = {"questions": questions, **dataclasses.asdict(wanted)}
    write: Writer = dec.write if questions == "dec" else asking.write
    if generator:
        beams = beams or _PAPERS_BEAMS
        write = model = generation.Generator(generator, prompt, beams, checker)
        settings |= {"generator": str(generator), "weights": model.identity, "prompt": model.prompt, "beams": beams}
        settings["checker"] = checker
    # Ordered by a hash, so that the order of the files makes no difference to a sample.
    order = sorted(found, key=lambda pair: hashing.digest([seed, pair.document.key, pair.anaphor])) if sample else found
    written = _ask(order, write, sample, costly=bool(generator), tally=skipped)
    if not written:
        raise InputError("No mention gave a question:\n  " + "\n  ".join(skipped.lines()))
    notes.add("questions_short_of_the_sample", count=(sample or len(written)) - len(written))
    notes.add("alternative_answers_too_far_away", count=sum(pair.lost_alternative for pair in written))
    notes.warn("Conversion")

    label, text_of = f"{questions} {antecedent}", functools.cache(Document.text_of)
    examples = tuple(_example(p, written[p], label, names[p.document], text_of) for p in found if p in written)
    provenance: dict[str, Any] = {"sources": read.sources, "conversion": settings | {"sample": sample, "seed": seed}}
    provenance["may_abstain"] = unlinked or antecedent == "chain"
    mode: AnswerMode = "alternatives" if antecedent in ("both", "chain") else "parts"
    qa_set = QASet("", examples, mode, read.notes | notes.counts, provenance)
    summary = records.write(qa_set, name, data_dir, replace) if name is not None else squad.write(qa_set, out or "")
    return {
        **summary,
        "documents": len(read.documents),
        "mentions": sum(len(chain) for document in read.documents for chain in document.chains)
        + sum(pair.is_unlinked for pair in found),
        "skipped": skipped.counts,
    }
