"""`score`."""

import argparse

import corefqa_jax
from corefqa_jax.cli import display, options
from corefqa_jax.cli.options import Result


def _score(args: argparse.Namespace) -> Result:
    return corefqa_jax.score(
        args.gold,
        args.predictions,
        metric=args.metric,
        allow_missing=args.allow_missing,
        data_dir=args.data_dir,
        answers=args.answers,
    )


def add_commands(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "score",
        "score any system's predictions with the official metric",
        "score quoref_dev predictions.json",
        _score,
        display.scores,
    )
    parser.add_argument("gold", metavar="GOLD", help=options.SET_HELP)
    parser.add_argument("predictions", metavar="PREDICTIONS", help="JSON: {id: [strings]} or {id: string}")
    parser.add_argument(
        "--metric", choices=("quoref", "squad"), help="default: quoref for parts, squad for alternatives"
    )
    parser.add_argument("--allow-missing", action="store_true", help="score even if over 5%% have no prediction")
    options.add_answers(parser)
    options.add_data_dir(parser)
