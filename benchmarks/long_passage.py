"""`ask` on one passage of 8,000 tokens with ModernBERT, beside transformers, as whole processes.

    python -m benchmarks.long_passage CORPUS [--tokens 8000] [--repeats 3]

The answer layer is random, and the same for both, since speed does not depend on what it has learnt.
"""

import argparse
import json
import pathlib
import statistics
import tempfile

import torch
import transformers

from benchmarks.speed import processes
from benchmarks.speed.work import Disagreement
from data_prep.coref import corpus

_MODEL, _QUESTION = "answerdotai/ModernBERT-base", "Who spoke first?"
_PEER = """
import json, pathlib, sys, torch, transformers
folder, passage, question = sys.argv[1], pathlib.Path(sys.argv[2]).read_text("utf-8"), sys.argv[3]
inputs = transformers.AutoTokenizer.from_pretrained(folder)(question, passage, return_tensors="pt")
model = transformers.AutoModelForQuestionAnswering.from_pretrained(folder, attn_implementation="sdpa").eval()
with torch.inference_mode():
    found = model(**inputs)
outside = torch.tensor([side != 1 for side in inputs.sequence_ids()])
start, end = (each[0].masked_fill(outside, -1e9) for each in (found.start_logits, found.end_logits))
scores = start[:, None] + torch.nn.functional.pad(end, (0, 29), value=-1e9).unfold(0, 30, 1)
first, more = divmod(int(scores.argmax()), 30)
print(json.dumps(passage[inputs.token_to_chars(first).start : inputs.token_to_chars(first + more).end].strip()))
"""


def contest(source: str, tokens: int, repeats: int, folder: pathlib.Path) -> dict[str, dict[str, float]]:
    torch.manual_seed(0)
    transformers.AutoModelForQuestionAnswering.from_pretrained(_MODEL).save_pretrained(model := folder / "model")
    (tokenizer := transformers.AutoTokenizer.from_pretrained(_MODEL)).save_pretrained(model)
    text = " ".join(" ".join(document.text for document in corpus.read([source]).documents).split()[:tokens])
    end = tokenizer(text, add_special_tokens=False).token_to_chars(tokens - 1).end
    (passage := folder / "passage.txt").write_text(text[:end], "utf-8")

    rounds = []
    for _ in range(repeats):
        ours = processes.corefqa("ask", model, "--passage", passage, "--question", _QUESTION)
        theirs = processes.python(["-c", _PEER, model, passage, _QUESTION])
        if (own := ours.output["results"][0]["answers"][0]["text"]) != theirs.output:
            raise Disagreement(f"Our answer is {own!r}, and that of transformers {theirs.output!r}.")
        rounds.append((ours, theirs))
    return {
        name: {
            "seconds": statistics.median(each.seconds for each in runs),
            "peak_gb": max(each.peak_bytes for each in runs) / 1e9,
        }
        for name, runs in zip(("ours", "transformers"), zip(*rounds, strict=True), strict=True)
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", help="a coreference corpus, whose text is the passage")
    parser.add_argument("--tokens", type=int, default=8000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(contest(args.corpus, args.tokens, args.repeats, pathlib.Path(scratch))))
