"""`challenge rank`, `challenge page` and `challenge check`."""

import argparse

from corefqa_jax.cli import display, options
from corefqa_jax.cli.options import Result
from data_prep.common.wording import counted

_SHOWN = 3


def _rank(args: argparse.Namespace) -> Result:
    from data_prep.challenge import ranking

    return ranking.rank(args.file, args.top, args.out, args.data_dir)


def _show_ranking(result: Result) -> str:
    rows = [
        [str(r["entities"]), str(r["pronouns"]), display.quoted(r["title"] or r["opening"])] for r in result["ranked"]
    ]
    wrote = f"Wrote {len(rows):,} of {counted(result['passages'], 'passage')} to {result['path']}, without questions."
    return f"{display.table([['entities', 'pronouns', 'passage'], *rows])}\n{wrote}"


def _page(args: argparse.Namespace) -> Result:
    from data_prep.challenge import annotation_page

    return annotation_page.page(args.file, args.annotator, args.out, args.blind, args.data_dir)


def _show_page(result: Result) -> str:
    passages, questions = counted(result["passages"], "passage"), counted(result["questions"], "question")
    return f"Wrote {result['path']}, with {passages} and {questions}. Open it in a browser."


def _check(args: argparse.Namespace) -> Result:
    from corefqa_jax.scoring import metrics, scores
    from data_prep.challenge import checking

    result, second = checking.check(args.files, args.out, args.reference, args.strict, metrics.quoref, args.data_dir)
    return {**result, "agreement": scores.means([scores.AnswerScore(**each) for each in second])}


def _account(result: Result) -> str:
    """What became of all that was read."""
    fates = [counted(result["questions"], "question") + (f", written to {result['path']}" if result["path"] else "")]
    if second := result["agreement"]["questions"]:
        fates.append(counted(second, "second answer"))
    if left_out := result["left_out"]:
        reasons = ", ".join(f"{reason.replace('_', ' ')}: {count:,}" for reason, count in left_out.items())
        fates.append(f"{sum(left_out.values()):,} left out ({reasons})")
    return f"{result['read']:,} read: {'; '.join(fates)}."


def _show_check(result: Result) -> str:
    lines = []
    for problem, count in result["problems"].items():
        found = [each for each in result["findings"] if each["problem"] == problem][:_SHOWN]
        lines.append(f"{problem.replace('_', ' ')}: {count:,}")
        lines += [display.printable('    id {id}, "{question}": {detail}'.format(**each)) for each in found]
        if count > _SHOWN:
            lines.append(f"    and {count - _SHOWN:,} more, which --json lists")
    if result["without_anaphor"]:
        lines.append(
            f"{counted(result['without_anaphor'], 'question does not mark its', 'questions do not mark their')} "
            "referring expression, "
            "so the guideline's rules on sentences and informativeness could not be checked for them."
        )
    if (agreed := result["agreement"])["questions"]:
        em = display.estimate(agreed["em"], agreed["em_low"], agreed["em_high"])
        f1 = display.estimate_of(agreed, "f1")
        lines.append(f"Agreement, over {agreed['questions']:,} second answers: EM {em}, F1 {f1}.")
        if skipped := result["without_second_answer"]:
            lines.append(f"Questions with no second answer, which may be the hardest: {skipped:,}.")
    if result["unfit"]:
        fate = "They were left out." if result["strict"] else "They are kept; --strict leaves them out."
        lines.append(
            f"Unfit, since they break the guideline, lack an answer or are copies: {result['unfit']:,}. {fate}"
        )
    return "\n".join([*lines, _account(result)])


def add_commands(commands: options.Commands) -> None:
    summary = "make a challenge set: rank passages, write questions in a page, and check them"
    group = options.parser_for(commands, "challenge", summary, "challenge rank quoref_dev --top 50 --out passages.json")
    steps = group.add_subparsers(metavar="STEP", required=True)

    parser = options.command(
        steps,
        "rank",
        "choose the passages with the most distinct named entities and pronouns",
        "challenge rank quoref_dev --top 50 --out passages.json",
        _rank,
        _show_ranking,
    )
    parser.add_argument("file", metavar="FILE", help=options.SET_HELP)
    parser.add_argument("--top", required=True, type=options.positive, metavar="N", help="how many passages to keep")
    parser.add_argument("--out", required=True, metavar="F.json", help="gets them, for `challenge page`")
    options.add_data_dir(parser)

    parser = options.command(
        steps,
        "page",
        "make one offline page in which a person writes questions",
        "challenge page passages.json --annotator NAME --out write.html",
        _page,
        _show_page,
    )
    parser.add_argument("file", metavar="F.json", help=f"from `rank`, or saved from a page, or {options.SET_HELP}")
    parser.add_argument("--annotator", required=True, metavar="A", help="who will use it; new ids start with this")
    parser.add_argument("--out", required=True, metavar="P.html", help="the page to write")
    parser.add_argument(
        "--blind", action="store_true", help="show the file's questions without answers, to be answered"
    )
    options.add_data_dir(parser)

    parser = options.command(
        steps,
        "check",
        "apply the guideline to written questions, merge them, and measure agreement",
        "challenge check first.json second.json --reference quoref_dev --out challenge.json",
        _check,
        _show_check,
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help="saved from a page, or any QA file")
    parser.add_argument("--out", metavar="F.json", help="gets each question once, with true offsets and its own id")
    parser.add_argument("--reference", action="append", default=[], metavar="SET", help="find copies of its questions")
    parser.add_argument("--strict", action="store_true", help="leave out copies, and what breaks the guideline")
    options.add_data_dir(parser)
