"""Builders that several test modules share."""

import dataclasses
import io
import json
import os
import pathlib
import shutil
import subprocess
import sys
import time
import types
import zipfile

import pytest

from data_prep.example import Answer, Example, QASet

ROOT = pathlib.Path(__file__).parent.parent
SAMPLES = ROOT / "data_prep" / "samples"
TINYROBERTA = "deepset/tinyroberta-squad2"
# Short windows make the tiny model quick, and give the samples several windows a question.
TINY = ["data.train=train", "data.eval=", "windows.length=192", "windows.overlap=32", "windows.max_question=80"]
# Programs for simulated devices take far longer to optimise than to run. They are divided among devices all the same.
QUICK_TO_COMPILE = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}


def tiny_config(*overrides, setup="baseline", reader="tase"):
    import corefqa_jax

    return corefqa_jax.load_config(f"{setup}:{reader},tiny", [*TINY, *overrides])


def tiny_flags(*overrides):
    return [f"--config.{override}" for override in (*TINY, *overrides)]


def model_parts(reader="tase", encoder="tiny", **changes):
    """A spec without dropout, and its tokenizer. `changes` are fields of the spec or of its windows."""
    from corefqa_jax.core import encoders, recipe
    from corefqa_jax.storage import pretrained, tokens

    described = pretrained.describe(str(encoder))
    windows = {"length": 512, "overlap": 128, "step": 0, "max_question": 64, "joined": False, "most": 4}
    spec = recipe.ModelSpec(
        reader=reader,
        architecture=encoders.architecture(described.config, str(encoder)),
        windows=recipe.Windows(**{key: changes.pop(key, value) for key, value in windows.items()}),
        decoding=recipe.Decoding(max_answer=30),
        dropout=recipe.NO_DROPOUT,
    )
    spec = dataclasses.replace(spec, **changes)
    return spec, tokens.Tokenizer(described.tokenizer, spec)


def example(passage, *answers, question="Who?", id="q"):
    """Each answer is a string, at its first occurrence, or a (string, offset) pair."""
    found = [Answer(a, passage.index(a)) if isinstance(a, str) else Answer(*a) for a in answers]
    return Example(id, question, passage, tuple(found))


def windows_of(tokenizer, *examples, mode="parts"):
    from data_prep.common.tally import Tally

    return tokenizer.windows(QASet("set", examples, mode), Tally())


def write_qa(path, *paragraphs):
    """Each paragraph is a passage, then its questions as dictionaries."""
    data = [{"paragraphs": [{"context": context, "qas": list(qas)} for context, *qas in paragraphs]}]
    path.write_text(json.dumps({"data": data}))
    return path


def qa(id, *answers, question="Who?"):
    """Each answer is a string with no offset, or a (string, offset) pair."""
    spans = [{"text": a} if isinstance(a, str) else {"text": a[0], "answer_start": a[1]} for a in answers]
    return {"id": id, "question": question, "answers": spans}


def conll(text, name="doc", part="000"):
    """CoNLL-2012 from words with their marks, as in "Ada/(1) ran . | She/(1) fell .". A bar ends a sentence."""
    lines = [f"#begin document ({name}); part {part}"]
    for sentence in text.split(" | "):
        for index, item in enumerate(sentence.split()):
            word, _, marks = item.rpartition("/") if item.endswith(")") or "/(" in item else (item, "", "-")
            lines.append(f"{name}  {int(part)}  {index}  {word}  -  *  -  -  -  -  *  {marks}")
        lines.append("")
    return "\n".join([*lines, "#end document", ""])


def made_up_probe(name, places, **details):
    """A probe that solves the questions at the given places."""
    from corefqa_jax.auditing.probes.values import Finding, Outcome

    def run(inputs):
        findings = [Finding(i in places, (), float(i in places)) for i in range(len(inputs.qa_set))]
        return Outcome(findings, {"notes": {}, **details})

    return types.SimpleNamespace(NAME=name, REASON=f"{name} says so", TRAINS=False, load=lambda _: None, run=run)


def made_up_audit(gold, out, solved):
    """The real audit's files, for probes that solve the questions at the given places."""
    import corefqa_jax
    from corefqa_jax.auditing import probes

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(probes, "PROBES", [made_up_probe(name, places) for name, places in solved.items()])
        corefqa_jax.audit(gold, out, subsamples="3x5")
    return out


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def read_lines(path):
    return [json.loads(line) for line in pathlib.Path(path).read_text().split("\n") if line]


def python(*arguments, devices=1, isolated=False):
    """Runs Python in a new process with that many simulated devices, and returns what it printed.

    An isolated one has a network and mounts of its own, so that no library's default can reach a cloud.
    """
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)} | (QUICK_TO_COMPILE if devices > 1 else {})
    unshare = ["unshare", "--map-root-user", "--net", "--mount"] * isolated
    if isolated and (not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode):
        pytest.skip("this system does not let `unshare` make a namespace with no network")
    command = [*unshare, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wait_for(condition, process=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Crash(BaseException):
    pass


def before_update(monkeypatch, action):
    """Calls action(state, number) before every update; what it returns, if anything, replaces the state."""
    from corefqa_jax.training import stepper

    original = stepper.Stepper.__call__
    monkeypatch.setattr(
        stepper.Stepper, "__call__", lambda self, s, batch, n: original(self, action(s, n) or s, batch, n)
    )


def crash_at(step, config, workdir, data_dir):
    import corefqa_jax

    def crash(_, number):
        if number == step:
            raise Crash

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Crash):
        before_update(patch, crash)
        corefqa_jax.train(config, workdir, data_dir=data_dir)


def logged(workdir, stage=1):
    return [(r["step"], r["loss"], r["learning_rate"]) for r in read_lines(workdir / f"stage-{stage}/metrics.jsonl")]


def final_weights(workdir):
    import jax

    import corefqa_jax

    return jax.device_get(corefqa_jax.load(workdir).params)


def same_weights(a, b):
    return a.keys() == b.keys() and all(a[name].tobytes() == b[name].tobytes() for name in a)


FAMILIES = {
    "DistilBert": {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64, "dropout": 0.0, "attention_dropout": 0.0},
    "ModernBert": {"local_attention": 24, "global_attn_every_n_layers": 2, "max_position_embeddings": 2048},
    "DebertaV2": {
        **{"relative_attention": True, "share_att_key": True, "position_biased_input": False, "type_vocab_size": 0},
        **{"pos_att_type": "p2c|c2p", "norm_rel_ebd": "layer_norm", "position_buckets": 16},
        "max_position_embeddings": 64,
    },
}
"""What each needs beside RoBERTa's settings. Their local layers and buckets are far shorter than the samples."""


def save_torch_model(folder, kind="ForQuestionAnswering", family="Roberta", **config):
    """A small random Hugging Face checkpoint with the byte tokenizer. Returns the PyTorch model."""
    import torch
    import transformers

    from corefqa_jax.storage import pretrained

    tiny = pretrained.describe("tiny")
    settings = {key: value for key, value in tiny.config.items() if key != "model_type"}
    settings |= {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0, "initializer_range": 0.1}
    settings |= FAMILIES.get(family, {})
    if family in ("DistilBert", "ModernBert"):
        settings |= {
            "qa_dropout": 0.0,
            **dict.fromkeys(("bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 0),
        }
    torch.manual_seed(0)
    model = getattr(transformers, family + kind)(getattr(transformers, family + "Config")(**settings | config))
    model.save_pretrained(folder)
    (folder / "tokenizer.json").write_text(tiny.tokenizer)
    return model.eval()
