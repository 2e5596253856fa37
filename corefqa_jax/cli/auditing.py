"""`audit` and `perturb`."""

import argparse
from typing import TYPE_CHECKING

import corefqa_jax
from corefqa_jax.auditing import probes
from corefqa_jax.cli import display, options
from corefqa_jax.reporting import paper
from data_prep.common.wording import counted

if TYPE_CHECKING:
    from corefqa_jax.auditing.running import AuditResult


def _audit(args: argparse.Namespace) -> "AuditResult":
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()  # transformers follows this, and would draw one as the sentence model loads.
    chosen = options.pick(args, "train stage_cache probes sentence_model subsamples seed data_dir answers")
    if args.config or args.overrides or args.train:
        options.start_jax(args)
    if args.config or args.overrides:
        chosen["config"] = corefqa_jax.load_config(args.config or "baseline", args.overrides)
    return corefqa_jax.audit(args.file, args.out, **{key: value for key, value in chosen.items() if value is not None})


def _show(result: "AuditResult") -> str:
    from corefqa_jax.scoring import breakdown

    rows = [["solved by", "percent [95%]", "the paper"]]
    for name, share in result["probes"].items():
        rows.append([name, display.estimate_of(share, "percent"), f"{share['paper']:.2f}" if share["paper"] else ""])
    rows.append(["none of these", display.estimate_of(result["unsolved"], "percent"), ""])
    for name, share in result["apart"].items():
        rows.append([f"apart from those: {name}", display.estimate_of(share, "percent"), ""])
    lines = [
        f"{result['set']}: {counted(result['questions'], 'question')}. {display.answer_mode(result['answer_mode'])}",
        display.table([row if any(each[2] for each in rows[1:]) else row[:2] for row in rows]),
        *breakdown.models(result),
        *breakdown.caveats(result),
    ]
    if any(share["paper"] for share in result["probes"].values()):
        lines.append(paper.SHORTCUT_METHOD)
    if result["not_run"]:
        lines.append(
            f"Not run: {', '.join(result['not_run'])}. For all of them, leave out --probes and add --train FILE; "
            "without an accelerator, also --config=baseline:tase,small."
        )
    return "\n".join([*lines, f"Wrote {result['path']}; open audit.html there."])


def _perturb(args: argparse.Namespace) -> options.Result:
    from data_prep.shortcuts import name_swaps

    return name_swaps.write(args.file, args.out, args.seed, args.data_dir, args.answers)


def _show_perturbed(result: options.Result) -> str:
    changed = "In {answers_changed:,} of them the answer has a new name.".format(**result)
    skipped = ["These were left out:", *display.counts(result["skipped"])] if result["skipped"] else []
    return "\n".join([display.written(result), changed, *skipped])


def add_commands(commands: options.Commands) -> None:
    names = ", ".join(probe.NAME for probe in probes.PROBES)
    *trained, last = (probe.NAME for probe in probes.PROBES if probe.TRAINS)
    parser = options.command(
        commands,
        "audit",
        "measure how much of a QA set can be answered by shortcuts",
        "audit quoref_dev --out audits/dev --train quoref_train --config=baseline:tase,base",
        _audit,
        _show,
    )
    parser.add_argument("file", metavar="FILE", help=options.SET_HELP)
    parser.add_argument("--out", required=True, metavar="O", help="gets flags.jsonl, unsolved.json and audit.html")
    parser.add_argument("--train", metavar="FILE", help=f"what {', '.join(trained)} and {last} learn from")
    options.add_config(parser, required=False)
    parser.add_argument("--stage-cache", metavar="DIR", help="keeps those runs for other audits (default: the cache)")
    parser.add_argument("--probes", metavar="A,B", help=f"of {names} (default: all that can run)")
    parser.add_argument("--sentence-model", metavar="M", help="default: sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--subsamples", metavar="NxSIZE", help="for the plot (default: 10x100)")
    parser.add_argument("--seed", type=options.count, help="for the random entity and the subsamples (default: 0)")
    options.add_answers(parser)
    options.add_data_dir(parser)
    options.add_hosts(parser)

    parser = options.command(
        commands,
        "perturb",
        "write the same English questions with people's names exchanged throughout",
        "perturb quoref_dev --swap-names --out swapped.json",
        _perturb,
        _show_perturbed,
    )
    parser.add_argument("file", metavar="SET", help=options.SET_HELP)
    parser.add_argument("--swap-names", action="store_true", required=True, help="in passage, question and answers")
    parser.add_argument("--out", required=True, metavar="F.json", help="each question names its original")
    parser.add_argument("--seed", type=options.count, default=0, help="for the new names (default: 0)")
    options.add_answers(parser)
    options.add_data_dir(parser)
