"""`score`, `compare` and `prompts`."""

import argparse

import corefqa_jax
from corefqa_jax.cli import conll_display, display, options
from corefqa_jax.cli.options import Result
from data_prep.common.wording import counted
from data_prep.datasets import prompts
from data_prep.example import METRICS

_SHARED = "metric allow_missing data_dir answers by extract slices slices_from"


def _score(args: argparse.Namespace) -> Result:
    return corefqa_jax.score(args.gold, args.predictions, **options.pick(args, f"{_SHARED} originals out columns ends"))


def _show_scores(result: Result) -> str:
    return conll_display.scores(result) if "conll_f1" in result else display.scores(result)


def _compare(args: argparse.Namespace) -> Result:
    return corefqa_jax.compare(args.gold, args.a, args.b, **options.pick(args, _SHARED))


def _prompts(args: argparse.Namespace) -> Result:
    return prompts.write(
        args.file,
        args.out,
        **options.pick(args, "template shots shots_from layout model seed data_dir answers always may_abstain"),
    )


def _show_prompts(result: Result) -> str:
    lines = [f"Wrote {counted(result['questions'], 'prompt')} to {result['path']}."]
    if result["repeated_ids"]:
        repeated = counted(result["repeated_ids"], "row shares", "rows share")
        lines.append(f"{repeated} an id with a later one, which alone is asked.")
    if "task" in result:
        lines.append("For lm_eval, pass --tasks {task_file} --log_samples.".format(**result))
    return "\n".join(lines)


def _show_comparison(result: Result) -> str:
    from corefqa_jax.scoring import bootstrap

    rows = [["", "seeds", "EM", "F1 [95%]", "missing", "predictions not in the passage"]]
    for name in "ab":
        each = result[name]
        own = [str(each["seeds"]), f"{each['em']:.2f}", display.estimate_of(each, "f1")]
        rows.append([name.upper(), *own, f"{each['missing']:,}", f"{each['not_in_passage']:,}"])
    difference = display.estimate_of(result, "difference", "+")
    lines = [display.table(rows), f"B minus A: {difference} F1 on {counted(result['questions'], 'question')}."]
    lines.append(f"A is the first system that was named, and B the second. Metric: {result['metric']}.")
    lines += [f"{name.upper()}: {line}" for name in "ab" for line in display.leaks(result[name])]
    if result["p"] is None:
        return "\n".join([*lines, bootstrap.NO_INTERVAL])
    verdict = (
        f"B is {'better' if result['difference'] > 0 else 'worse'}" if result["p"] < 0.05 else "This could be noise"
    )
    lines.append(f"{verdict} (p {bootstrap.p_text(result['p'])}).")
    if result["detectable"]:
        lines.append(f"The test has 80% power for a true difference of {result['detectable']:.1f} F1.")
    lines += bootstrap.caveats(result["clusters"])
    if 1 in (result["a"]["seeds"], result["b"]["seeds"]):
        lines.append("With one seed, this does not cover the variance between seeds.")
    if result["a"]["not_in_passage"] or result["b"]["not_in_passage"]:
        lines.append("Some answers are not word for word in their passage, and the metric gives paraphrase no credit.")
    if parts := result.get("also", {}) | display.sides(result.get("by", {})) | result.get("slices", {}):
        rows = [["", "questions", "A", "B", "B minus A [95%]", "p, uncorrected"]]
        for label, part in parts.items():
            means = (display.estimate(part[name], None, None) for name in "ab")
            difference = display.estimate_of(part, "difference", "+")
            p = "n/a" if part["p"] is None else bootstrap.p_text(part["p"]).removeprefix("= ")
            rows.append([display.printable(label), f"{part['questions']:,}", *means, difference, p])
        lines += ["", display.table(rows), *result.get("by_probes", ())]
    return "\n".join(lines)


def _add_shared(parser: argparse.ArgumentParser, takes_a_corpus: bool = False) -> None:
    parser.add_argument("gold", metavar="GOLD", help=options.SET_HELP + "; or a coreference corpus" * takes_a_corpus)
    parser.add_argument(
        "--metric",
        choices=[*METRICS, "conll"] if takes_a_corpus else METRICS,
        help="default: the layout's own, else quoref for parts and squad for alternatives",
    )
    parser.add_argument("--extract", action="store_true", help="take each answer out of a language model's free text")
    parser.add_argument("--allow-missing", action="store_true", help="score even if over 5%% have no prediction")
    parser.add_argument("--by", metavar="AUDIT", help="an --out of `audit`: also divide the set by each probe")
    options.add_slices(parser)
    options.add_answers(parser)
    options.add_data_dir(parser)


def add_commands(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "score",
        "score any system's predictions with the official metric",
        "score quoref_dev predictions.json",
        _score,
        _show_scores,
    )
    _add_shared(parser, takes_a_corpus=True)
    parser.add_argument(
        "predictions",
        metavar="PREDICTIONS",
        help="JSON {id: [strings]}, rows with id and prediction or response, batch results or lm-eval's samples; "
        "for a corpus, any corpus format, such as the --out of `resolve`",
    )
    parser.add_argument("--out", metavar="O", help="write a folder that `report` takes as a row of that name")
    options.add_columns(parser)
    options.add_ends(parser)
    parser.add_argument(
        "--originals",
        nargs=2,
        metavar=("GOLD", "PREDICTIONS"),
        help="for a contrast set's consistency: those of its originals",
    )

    parser = options.command(
        commands,
        "compare",
        "test whether system B is better than system A",
        "compare challenge a0.json,a1.json b0.json,b1.json",
        _compare,
        _show_comparison,
    )
    _add_shared(parser)
    for name in "ab":
        parser.add_argument(
            name, metavar=name.upper(), help="predictions, a run folder, or an --out; seeds are joined by commas"
        )

    parser = options.command(
        commands,
        "prompts",
        "write a set as prompts for a language model, whose responses `score` reads",
        "prompts challenge --out prompts.jsonl --shots 2 --shots-from quoref_train",
        _prompts,
        _show_prompts,
    )
    parser.add_argument("file", metavar="SET", help=options.SET_HELP)
    parser.add_argument("--out", required=True, metavar="F.jsonl", help="for lm-eval, its task goes to F.yaml")
    parser.add_argument("--layout", choices=prompts.LAYOUTS, default="chat", help="default: chat, an id and messages")
    parser.add_argument("--template", metavar="T", help="a text with {passage} and {question}, or a file of one")
    parser.add_argument("--shots", type=options.count, default=0, metavar="N", help="examples before each question")
    parser.add_argument("--shots-from", metavar="SET", help="the other set that they are drawn from")
    parser.add_argument("--seed", type=options.count, default=0, help="for that draw (default: 0)")
    parser.add_argument("--model", metavar="NAME", help="the model that each request of openai-batch names")
    options.add_answers(parser)
    options.add_abstention(parser)
    options.add_data_dir(parser)
