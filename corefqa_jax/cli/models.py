"""`train`, `evaluate`, `predict` and `export`."""

import argparse

import corefqa_jax
from corefqa_jax.cli import display, options
from corefqa_jax.cli.options import Result
from data_prep.errors import InputError


def _train(args: argparse.Namespace) -> Result:
    from corefqa_jax.training import settings

    config = settings.load_config(args.config, args.overrides)
    if args.print_config:
        return settings.resolve(config)
    if not args.workdir:
        raise InputError("Name the run's folder with --workdir.")
    return corefqa_jax.train(config, args.workdir, **options.pick(args, "data_dir stage_cache profile"))


def _show_training(result: Result) -> str:
    if "workdir" not in result:
        return display.as_json(result)
    resumed = f", resumed from step {result['resumed_from']:,}" if result["resumed_from"] else ""
    return f"{result['workdir']}: {result['steps']:,} steps{resumed}.\n\n{display.scored_sets(result['sets'])}".strip()


def _evaluate(args: argparse.Namespace) -> Result:
    return corefqa_jax.evaluate(
        args.model, args.sets, args.out, **options.pick(args, "data_dir answers always may_abstain")
    )


def _show_evaluation(result: Result) -> str:
    return display.unfinished(result["unfinished"]) + display.scored_sets(result["sets"])


def _export(args: argparse.Namespace) -> Result:
    from corefqa_jax.inference import export

    return export.export(args.workdir, args.out, **options.pick(args, "adapter calibrate data_dir"))


def _predict(args: argparse.Namespace) -> Result:
    from corefqa_jax.inference import evaluation

    return evaluation.predict(args.model, args.file, args.out, **options.pick(args, "data_dir always may_abstain"))


def _show_predicted(result: Result) -> str:
    wrote = f"{display.unfinished(result['unfinished'])}Wrote answers to {result['questions']:,} questions."
    return "\n".join([wrote, *display.abstention(result)])


def add_commands(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "train",
        "run or resume every stage of a setup, then evaluate",
        "train --config=baseline:tase,small --workdir runs/first --config.data.train=mine --config.data.eval=my_dev",
        _train,
        _show_training,
    )
    options.add_config(parser)
    parser.add_argument("--workdir", metavar="W", help="the run's folder; the same command resumes it")
    parser.add_argument("--stage-cache", metavar="DIR", help="runs that name one folder train an equal stage once")
    parser.add_argument("--profile", action="store_true", help="trace 20 steps of each stage, for TensorBoard")
    parser.add_argument("--print-config", action="store_true", help="print the resolved config, and stop")
    options.add_data_dir(parser)
    options.add_hosts(parser)

    parser = options.command(
        commands,
        "evaluate",
        "answer and score whole sets",
        "evaluate runs/first quoref_dev challenge --out results/first",
        _evaluate,
        _show_evaluation,
    )
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    parser.add_argument("sets", nargs="+", metavar="NAME", help=options.SET_HELP)
    parser.add_argument("--out", required=True, metavar="O", help="gets O/NAME/predictions.json and rows.jsonl")
    options.add_answers(parser)
    options.add_abstention(parser)
    options.add_data_dir(parser)
    options.add_hosts(parser)

    parser = options.command(
        commands,
        "predict",
        "answer a QA file's questions, which need no gold answers",
        "predict runs/first questions.json --out predictions.json",
        _predict,
        _show_predicted,
    )
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    parser.add_argument("file", metavar="FILE", help=options.SET_HELP)
    parser.add_argument("--out", required=True, metavar="F.json", help="gets {id: [strings]}")
    options.add_abstention(parser)
    options.add_data_dir(parser)
    options.add_hosts(parser)

    parser = options.command(
        commands,
        "export",
        "write a run's model as a Hugging Face folder, or as an adapter",
        "export runs/first --out exported",
        _export,
        lambda result: f"{display.unfinished(result['unfinished'])}Wrote {result['path']}",
    )
    parser.add_argument("workdir", metavar="W", help="a run folder")
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--adapter", action="store_true", help="write only what was learnt, and name the base model")
    parser.add_argument(
        "--calibrate",
        action="append",
        default=[],
        metavar="NAME",
        help="fit the answers' confidence to this held-out set or file; repeat it for several",
    )
    options.add_data_dir(parser)
