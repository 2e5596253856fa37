"""`train`, `evaluate`, `predict` and `export`."""

import argparse

import corefqa_jax
from corefqa_jax.cli import conll_display, display, options
from corefqa_jax.cli.options import Result
from data_prep.common.wording import counted
from data_prep.errors import InputError


class _ListSettings(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from corefqa_jax import schema

        for key, field in schema.declared():
            may_change = " It may change when a run resumes." * field.metadata["may_change"]
            print(f"--config.{key}={field.default}\n    {field.metadata['help']}{may_change}")
        parser.exit()


def _train(args: argparse.Namespace) -> Result:
    options.start_jax(args)
    from corefqa_jax.training import settings

    config = settings.load_config(args.config, args.overrides)
    if args.print_config:
        return settings.resolve(config)
    if not args.workdir:
        raise InputError("Name the run's folder with --workdir.")
    return corefqa_jax.train(config, args.workdir, **options.pick(args, "data_dir stage_cache profile"))


def _scored_sets(sets: Result) -> str:
    shown = {name: (conll_display if "conll_f1" in each else display).scores(each) for name, each in sets.items()}
    return "\n\n".join(f"{name}\n{scores}" for name, scores in shown.items())


def _show_training(result: Result) -> str:
    if "workdir" not in result:
        return display.as_json(result)
    resumed = f", resumed from step {result['resumed_from']:,}" if result["resumed_from"] else ""
    steps = counted(result["steps"], "step")
    return f"{result['workdir']}: {steps}{resumed}.\n\n{_scored_sets(result['sets'])}".strip()


def _evaluate(args: argparse.Namespace) -> Result:
    options.start_jax(args)
    return corefqa_jax.evaluate(
        args.model, args.sets, args.out, **options.pick(args, "data_dir answers always may_abstain mentions reader")
    )


def _show_evaluation(result: Result) -> str:
    return display.unfinished(result["unfinished"]) + _scored_sets(result["sets"])


def _export(args: argparse.Namespace) -> Result:
    options.start_jax(args)
    from corefqa_jax.inference import export

    return export.export(args.model, args.out, **options.pick(args, "adapter for_peft calibrate data_dir reader"))


def _predict(args: argparse.Namespace) -> Result:
    options.start_jax(args)
    from corefqa_jax.inference import evaluation

    return evaluation.predict(
        args.model, args.file, args.out, **options.pick(args, "data_dir always may_abstain reader")
    )


def _show_predicted(result: Result) -> str:
    wrote = f"{display.unfinished(result['unfinished'])}Wrote answers to {counted(result['questions'], 'question')}."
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
    parser.add_argument("--help-config", action=_ListSettings, nargs=0, help="list the settings, and stop")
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
    parser.add_argument("sets", nargs="+", metavar="NAME", help=f"{options.SET_HELP}, or a coreference corpus")
    parser.add_argument("--out", required=True, metavar="O", help="gets O/NAME/predictions.json and rows.jsonl")
    parser.add_argument(
        "--mentions",
        metavar="NAME",
        help="the training corpus whose idea of a mention to use; default: the closest",
    )
    options.add_answers(parser)
    options.add_abstention(parser)
    options.add_reader(parser)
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
    options.add_reader(parser)
    options.add_data_dir(parser)
    options.add_hosts(parser)

    parser = options.command(
        commands,
        "export",
        "write a model as a Hugging Face folder, or as an adapter",
        "export runs/first --out exported",
        _export,
        lambda result: f"{display.unfinished(result['unfinished'])}Wrote {result['path']}",
    )
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--adapter", action="store_true", help="write only what was learnt, and name the base model")
    parser.add_argument("--peft", dest="for_peft", action="store_true", help="an adapter that `peft` opens too")
    options.add_reader(parser)
    parser.add_argument(
        "--calibrate",
        action="append",
        default=[],
        metavar="NAME",
        help="fit the answers' confidence to this held-out set or file; repeat it for several",
    )
    options.add_data_dir(parser)
