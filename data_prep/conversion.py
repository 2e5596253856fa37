"""From coreference corpora to QA data: each anaphor gives a question that its antecedent answers."""

import collections
import functools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from data_prep import files, records
from data_prep.coref import corpus, pairs
from data_prep.coref.document import Document, Span
from data_prep.coref.pairs import Pair
from data_prep.errors import InputError
from data_prep.example import Answer, Example, QASet
from data_prep.qa import squad
from data_prep.questions import dec, rules, seq2seq, wording
from data_prep.questions.wording import Skip, Writer
from data_prep.tally import Tally

QUESTIONS = ("dec", "bart", "rules")


def _distinct(documents: Sequence[Document], tally: Tally) -> Iterator[Document]:
    seen = set()
    for document in documents:
        if document.key in seen:
            tally.add("repeated_document", count=sum(map(len, document.chains)))
        else:
            seen.add(document.key)
            yield document


def _unambiguous(written: dict[Pair, str], tally: Tally) -> dict[Pair, str]:
    """Words that ask about two entities of one passage are dropped. Asked twice of one entity, they stay once."""
    asked = collections.defaultdict(list)
    for pair, question in written.items():
        asked[pair.document, pair.passage, tuple(wording.words(question))].append(pair)
    kept = set()
    for same in asked.values():
        if len({pair.chain for pair in same}) > 1:
            tally.add("ambiguous_question", count=len(same))
        else:
            kept.add(same[0])
            tally.add("repeated_question", count=len(same) - 1)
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


def _example(pair: Pair, question: str, label: str, text_of: Callable[[Document, Span], str]) -> Example:
    document = pair.document
    shift = document.starts[pair.passage[0]]
    start, end = document.characters(pair.anaphor)
    return Example(
        id=files.digest([document.key, pair.anaphor, label])[:40],
        question=question,
        passage=text_of(document, pair.passage),
        answers=tuple(Answer(document.text_of(span), document.starts[span[0]] - shift) for span in pair.antecedents),
        document=document.name,
        anaphor=(start - shift, end - shift),
    )


def convert(
    corpora: files.PathLike | Sequence[files.PathLike],
    name: str | None = None,
    *,
    out: files.PathLike | None = None,
    questions: str = "dec",
    antecedent: str = "closest",
    sample: int | None = None,
    challenge: bool = False,
    max_words: int = 350,
    seed: int = 0,
    generator: str | None = None,
    prompt: str | None = None,
    beams: int = 10,
    data_dir: files.PathLike | None = None,
) -> dict[str, Any]:
    """Converts coreference corpora, and returns what `corefqa convert --json` prints.

    Every mention is accounted for: `questions` and the counts in `skipped` add up to `mentions`.

    Args:
        corpora: Files, or folders of them.
        name: Write a prepared set of this name. Give this or `out`.
        out: Write a JSON file in the Quoref layout.
        questions: "dec" marks the anaphor in its sentence; "bart" asks `generator`; "rules" rewrites the parse.
        antecedent: The answer: the "closest" earlier mention that is no pronoun, the chain's "first" such
            mention, or "both" as alternatives.
        sample: Keep this many questions, drawn by `seed`.
        challenge: Keep only pairs in different sentences whose antecedent is the more informative.
        max_words: The longest passage; 0 for whole documents.
        seed: For `sample`.
        generator: A sequence-to-sequence model's name or folder.
        prompt: The generator's input: "paper", "hl", "hl-antecedent" or a template. By default, the one that
            `train-generator` used, or else the paper's.
        beams: The width of the generator's beam search.
        data_dir: Where prepared sets are.
    """
    sources = [corpora] if isinstance(corpora, str | os.PathLike) else corpora
    if questions not in QUESTIONS or antecedent not in pairs.ANTECEDENTS:
        raise InputError(f"questions must be one of {QUESTIONS}, and antecedent one of {pairs.ANTECEDENTS}.")
    if (sample is not None and sample < 1) or beams < 1 or max_words < 0:
        raise InputError("--sample and --beams must be at least 1, and --max-words at least 0.")
    if questions == "bart" and not generator:
        raise InputError(
            "--questions bart needs --generator MODEL. The paper's is on no hub: make one with "
            "`corefqa train-generator`, or use --questions rules."
        )
    if questions != "bart" and (generator or prompt):
        raise InputError("--generator and --prompt are for --questions bart. Add that, or leave them out.")
    if (name is None) == (out is None):
        raise InputError("Give either --name for a prepared set, or --out for a JSON file.")
    if name is not None:
        records.check_name(name, data_dir)
    elif out is not None:
        files.check_output(out, sources)

    read = corpus.read(sources)
    tally = Tally()
    found = [
        p
        for each in _distinct(read.documents, tally)
        for p in pairs.find(each, antecedent, max_words, challenge, tally)
    ]
    settings = {"questions": questions, "antecedent": antecedent, "challenge": challenge, "max_words": max_words}
    write: Writer = dec.write if questions == "dec" else rules.write
    if generator:
        write = model = seq2seq.Generator(generator, prompt, beams)
        settings |= {"generator": files.Path(generator).name, "prompt": model.prompt, "beams": beams}
    # Ordered by a hash, so that a larger sample holds a smaller one, and the order of the files is nothing.
    order = sorted(found, key=lambda pair: files.digest([seed, pair.document.key, pair.anaphor])) if sample else found
    written = _ask(order, write, sample, costly=bool(generator), tally=tally)
    if not written:
        raise InputError("No mention gave a question:\n  " + "\n  ".join(tally.lines()))
    if sample and len(written) < sample:
        logging.getLogger(__name__).warning(
            "Only %d questions could be made, of the %d asked for.", len(written), sample
        )

    text_of = functools.cache(Document.text_of)
    examples = tuple(
        _example(pair, written[pair], f"{questions} {antecedent}", text_of) for pair in found if pair in written
    )
    provenance = {"sources": read.sources, "conversion": settings | {"sample": sample, "seed": seed}}
    qa_set = QASet("", examples, "alternatives" if antecedent == "both" else "parts", provenance=provenance)
    summary = records.write(qa_set, name, data_dir) if name is not None else squad.write(qa_set, out or "")
    counts = read.summary()
    return summary | {
        "documents": counts["documents"],
        "mentions": counts["mentions"],
        "notes": read.notes,
        "skipped": tally.counts,
    }
