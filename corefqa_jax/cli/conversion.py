"""`convert`, `train-generator` and `split`."""

import argparse

import data_prep
from corefqa_jax.cli import display, options
from corefqa_jax.cli.options import Result
from data_prep.common.wording import counted
from data_prep.conversion import converting, pairs
from data_prep.conversion.seq2seq import finetuning
from data_prep.datasets import splitting

_PROMPT_HELP = "the model's input: paper, hl, hl-antecedent, or a template such as '{answer}: {sentence}'"


def _convert(args: argparse.Namespace) -> Result:
    names = "name out questions antecedent anaphors unlinked sample challenge english ends pronoun_tags max_words seed"
    names += " generator prompt beams checker data_dir"
    return data_prep.convert(args.corpora, replace=args.replace, **options.pick(args, names))


def _show_conversion(result: Result) -> str:
    mentions, documents = counted(result["mentions"], "mention"), counted(result["documents"], "document")
    skipped = f"Of {mentions} in {documents}, these gave no question:"
    return "\n".join([display.written(result), skipped, *display.counts(result["skipped"])])


def _train_generator(args: argparse.Namespace) -> Result:
    names = "prompt epochs batch_size learning_rate min_overlap bf16 seed data_dir"
    return finetuning.train_generator(args.files, args.model, args.out, **options.pick(args, names))


def _split(args: argparse.Namespace) -> Result:
    return splitting.split(
        args.file, splitting.parse_parts(args.parts), **options.pick(args, "seed out data_dir answers replace")
    )


def add_commands(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "convert",
        "turn coreference corpora into QA data",
        "convert litbank/coref/conll --questions dec --name conll_dec",
        _convert,
        _show_conversion,
    )
    parser.add_argument("corpora", nargs="+", metavar="CORPUS", help="a CoNLL, CorefUD or JSON file, or a folder")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--name", help="write a prepared set of this name")
    where.add_argument("--out", metavar="F.json", help="write a file in the Quoref layout")
    parser.add_argument(
        "--questions",
        choices=converting.QUESTIONS,
        default="dec",
        help="dec marks the anaphor in its sentence (default); bart asks --generator; rules rewrites the parse",
    )
    parser.add_argument(
        "--antecedent",
        choices=pairs.ANTECEDENTS,
        default="closest",
        help="which mention that is no pronoun is the answer (default: closest); both makes those two alternatives, "
        "name takes the nearest name, and chain all near mentions of the entity",
    )
    parser.add_argument("--anaphors", choices=pairs.ANAPHORS, default="all", help="which to ask about (default: all)")
    parser.add_argument(
        "--unlinked", action="store_true", help="also ask about third-person pronouns in no chain, as unanswerable"
    )
    parser.add_argument("--sample", type=int, metavar="N", help="keep N questions, drawn by --seed")
    parser.add_argument("--seed", type=options.count, default=0, help="for --sample (default: 0)")
    parser.add_argument(
        "--challenge", action="store_true", help="only pairs in different sentences, with a more informative antecedent"
    )
    parser.add_argument(
        "--max-words",
        type=int,
        default=350,
        metavar="N",
        help="the longest passage (default: 350); 0 for whole documents",
    )
    parser.add_argument("--english", action="store_true", help="the corpora are English, even if they seem not to be")
    parser.add_argument("--pronoun-tags", default=(), metavar="A,B", help="how pronouns' tags start, in an unknown set")
    options.add_ends(parser)
    parser.add_argument("--generator", metavar="M", help="a sequence-to-sequence model's name or folder")
    parser.add_argument("--prompt", help=f"{_PROMPT_HELP}; default: as the generator was trained, else paper")
    parser.add_argument(
        "--checker", metavar="M", help="an extractive-QA model that drops questions about something else"
    )
    parser.add_argument("--beams", type=int, metavar="N", help="the beam's width (default: 10)")
    options.add_replace(parser)
    options.add_data_dir(parser)

    parser = options.command(
        commands,
        "train-generator",
        "fine-tune a sequence-to-sequence model to ask questions",
        "train-generator train-v1.1.json --out runs/generator",
        _train_generator,
        lambda result: "Wrote {path}: {steps:,} steps on {questions:,} questions, to a loss of {loss:.2f}.".format(
            **result
        ),
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help=options.SET_HELP)
    parser.add_argument("--model", default="facebook/bart-base", metavar="M", help="default: facebook/bart-base")
    parser.add_argument("--out", required=True, metavar="DIR", help="the same command resumes a stopped training")
    parser.add_argument("--prompt", default="paper", help=f"{_PROMPT_HELP}; default: paper")
    parser.add_argument("--epochs", type=options.positive, default=1, help="default: 1")
    parser.add_argument("--batch-size", type=options.positive, default=16, help="default: 16")
    parser.add_argument("--learning-rate", type=float, default=5e-5, help="default: 5e-5")
    parser.add_argument(
        "--min-overlap",
        type=float,
        default=0.7,
        metavar="SHARE",
        help="leave out questions with a smaller share of their content words in the answer's sentence (default: 0.7)",
    )
    parser.add_argument("--bf16", action="store_true", help="mixed precision, which is faster on recent hardware")
    parser.add_argument("--seed", type=options.count, default=0, help="for the order and dropout (default: 0)")
    options.add_data_dir(parser)

    parser = options.command(
        commands,
        "split",
        "divide a QA set by source document",
        "split conll_dec --parts dec_train=0.9,dec_dev=0.1",
        _split,
        lambda result: "\n".join(map(display.written, result["parts"].values())),
    )
    parser.add_argument("file", metavar="FILE", help=options.SET_HELP)
    parser.add_argument(
        "--parts", required=True, metavar="NAME=SHARE,...", help="each new set's name, and its share of the questions"
    )
    parser.add_argument("--out", metavar="DIR", help="write DIR/NAME.json files in place of prepared sets")
    parser.add_argument("--seed", type=options.count, default=0, help="for which documents go where (default: 0)")
    options.add_replace(parser)
    options.add_answers(parser)
    options.add_data_dir(parser)
