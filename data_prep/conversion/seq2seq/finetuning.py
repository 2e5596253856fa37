"""Training a question generator on (sentence, answer, question) triples drawn from QA data."""

import contextlib
import functools
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypedDict

from data_prep.common import extras, hashing, locations, reading, writing
from data_prep.common.locations import Path, PathLike
from data_prep.common.sentences import ABBREVIATIONS
from data_prep.common.tally import Tally
from data_prep.conversion import wording
from data_prep.conversion.seq2seq import generation, prompts
from data_prep.datasets import preparation
from data_prep.errors import InputError
from data_prep.example import Example

_MAX_QUESTION_TOKENS = 100
_SAVE_EVERY = 200


class _Training(TypedDict):
    questions: int
    steps: int
    loss: float
    skipped: dict[str, int]


class TrainedGenerator(_Training):
    path: str


def triples(examples: Iterable[Example], min_overlap: float, tally: Tally) -> Iterator[tuple[str, str, str, str]]:
    """The answer's sentence as (before, answer, after), and then the question."""
    import spacy

    splitter = spacy.blank("en")
    splitter.add_pipe("sentencizer")
    for word in ABBREVIATIONS:
        splitter.tokenizer.add_special_case(f"{word}.", [{"ORTH": f"{word}."}])
    splitter.max_length = sys.maxsize  # The limit guards the parser's memory, and there is no parser here.
    sentences = functools.lru_cache(maxsize=1)(lambda text: [(s.start_char, s.end_char) for s in splitter(text).sents])
    for example in examples:
        answer = next((each for each in example.answers or () if each.start is not None), None)
        if answer is None or answer.start is None:
            tally.add("no_answer_in_the_passage")
            continue
        start, end = answer.start, answer.start + len(answer.text)
        spans = [span for span in sentences(example.passage) if span[0] < end and start < span[1]]
        before, after = example.passage[spans[0][0] : start].lstrip(), example.passage[end : spans[-1][1]].rstrip()
        # A question that leans on other sentences teaches the model to make things up.
        if wording.grounded_share(example.question, before + answer.text + after) < min_overlap:
            tally.add("question_not_about_its_sentence")
        else:
            yield before, answer.text, after, example.question.strip()


def _examples(sources: Sequence[PathLike], data_dir: PathLike | None, tally: Tally) -> Iterator[Example]:
    for qa_set in (preparation.read(source, data_dir=data_dir) for source in sources):
        for example in qa_set:
            if qa_set.answer_mode == "parts" and len(example.answer_texts) > 1:
                tally.add("answer_has_several_spans")
            else:
                yield example


def _checkpoints(folder: Path) -> list[Path]:
    return [path for path in locations.children(folder) if path.name.startswith("checkpoint-")]


def _claim(folder: Path, settings: dict[str, Any]) -> None:
    """Refuses to go on from the checkpoints of another training."""
    record = folder / "settings.json"
    before = reading.read_json(record) if record.exists() and _checkpoints(folder) else settings
    if changes := [
        f"{key} was {before.get(key)}, now {now}" for key, now in settings.items() if before.get(key) != now
    ]:
        raise InputError(f"{folder} holds another training ({'; '.join(changes)}). Restore those, or remove it.")
    writing.write_json(record, settings)


def _fit(model: Any, tokenizer: Any, rows: list[dict[str, Any]], folder: Path, **settings: Any) -> Any:
    import transformers

    arguments = transformers.TrainingArguments(
        output_dir=str(folder),
        disable_tqdm=not sys.stderr.isatty(),
        use_cpu=not extras.torch_module("torch").cuda.is_available(),
        train_sampling_strategy="group_by_length",
        warmup_steps=0.06,
        weight_decay=0.01,
        logging_steps=25,
        save_steps=_SAVE_EVERY,
        save_total_limit=1,
        report_to=[],
        **settings,
    )
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)
    trainer = transformers.Trainer(model, arguments, collator, train_dataset=rows)
    # The state is the last file of a save, so a checkpoint without it was cut short.
    whole = [path for path in _checkpoints(folder) if (path / "trainer_state.json").exists()]
    latest = max(whole, key=lambda path: int(path.name.split("-")[1]), default=None)
    with contextlib.redirect_stdout(sys.stderr):
        trainer.train(resume_from_checkpoint=latest and str(latest))
    return trainer.state


def train_generator(
    sources: Sequence[PathLike],
    model_name: str,
    out: PathLike,
    *,
    prompt: str,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    min_overlap: float,
    bf16: bool,
    seed: int,
    data_dir: PathLike | None,
) -> TrainedGenerator:
    """Fine-tunes the model and writes it to `out`. The same call resumes one that was stopped."""
    if locations.is_remote(out):
        raise InputError(f"{out}: transformers writes to local folders only. Copy the generator there afterwards.")
    target = locations.absolute(out)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{out} already exists. Remove it, or choose another --out.")
    prompts.check(prompt)
    extras.torch_module("accelerate")
    tally = Tally()
    found = list(triples(_examples(sources, data_dir, tally), min_overlap, tally))
    model, tokenizer = generation.load(model_name)
    rows = []
    for before, answer, after, question in found:
        row = dict(tokenizer(prompts.fill(prompt, before, answer, after, answer), text_target=question, verbose=False))
        if len(row["input_ids"]) > generation.MAX_PROMPT_TOKENS or len(row["labels"]) > _MAX_QUESTION_TOKENS:
            tally.add("too_long")
        else:
            rows.append(row)
    if not rows:
        raise InputError("No question is left to train on:\n  " + "\n  ".join(tally.lines()))
    tally.warn(f"Training on {len(rows):,} questions. Left out")

    settings = {
        "num_train_epochs": epochs,
        "per_device_train_batch_size": batch_size,
        "learning_rate": learning_rate,
        "bf16": bf16,
        "seed": seed,
    }
    unfinished = target.parent / f"{target.name}.unfinished"
    _claim(unfinished, settings | {"model": model_name, "prompt": prompt, "data": hashing.digest(rows)[:8]})
    with locations.explained("write", unfinished):
        state = _fit(model, tokenizer, rows, unfinished, **settings)
    if not all(weight.isfinite().all() for weight in model.parameters()):
        raise InputError("Training diverged: the weights are not finite. Try a lower --learning-rate.")
    losses = [entry.get("loss", entry.get("train_loss", math.nan)) for entry in state.log_history]
    summary: _Training = {
        "questions": len(rows),
        "steps": state.global_step,
        "loss": losses[-2:][0],
        "skipped": tally.counts,
    }
    with writing.whole_folder(out, "a generator", last=generation.MARKER) as folder:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        about = {
            "format_version": generation.FORMAT_VERSION,
            "prompt": prompt,
            "model": model_name,
            "settings": settings,
        }
        writing.write_json(folder / generation.MARKER, {**about, **summary})
    unfinished.rmtree(missing_ok=True)
    return {"path": str(out), **summary}
