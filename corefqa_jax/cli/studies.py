"""`reproduce` and `report`."""

import argparse

from corefqa_jax.cli import display, options
from corefqa_jax.cli.options import Result
from corefqa_jax.reporting import paper
from data_prep.common.wording import counted
from data_prep.datasets import catalog


def _listed(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def _seeds(text: str) -> list[int]:
    return list(map(options.count, _listed(text)))


def _reproduce(args: argparse.Namespace) -> Result:
    options.start_jax(args)
    from corefqa_jax.training import grid

    words = {args.size: True, "fast": args.fast, "published": args.as_published}
    variant = ",".join(word for word, wanted in words.items() if wanted)
    runs = grid.configs(args.setups, args.readers, variant, args.seeds, args.overrides, args.sweep)
    return (grid.dry_run if args.dry_run else grid.reproduce)(runs, args.workdir, args.data_dir)


def _show_stage(stage: Result) -> str:
    steps = "? steps" if stage["steps"] is None else counted(stage["steps"], "step")
    state = ", done" if stage["finished"] else f", from {stage['shared_with']}" if stage["shared_with"] else ""
    return f"{' + '.join(stage['datasets'])} ({steps}{state})"


def _show_grid(result: Result) -> str:
    if "failed" not in result:
        lines = [
            display.table([[run["name"], ", then ".join(map(_show_stage, run["stages"]))] for run in result["runs"]])
        ]
        lines += [
            f"{run['name']} would be refused: {'; '.join(run['conflicts'])}"
            for run in result["runs"]
            if run["conflicts"]
        ]
        runs, steps = counted(len(result["runs"]), "run"), counted(result["steps"], "known step")
        lines.append(f"{runs}, with {steps} in the stages left to train.")
        return "\n".join(lines + [f"Missing {name}. Run: {catalog.remedy(name)}" for name in result["missing"]])
    lines = [_show_report(result["report"])] if result["report"] else []
    lines.append(f"{counted(len(result['runs']), 'run')} finished, and {len(result['failed'])} failed.")
    return "\n".join(lines + [f"FAILED {name}: {reason}" for name, reason in result["failed"].items()])


def _report(args: argparse.Namespace) -> Result:
    from corefqa_jax.reporting import page

    return page.report(args.workdirs, args.out, **options.pick(args, "by slices slices_from baseline"))


def _show_report(result: Result) -> str:
    cells = [
        *result["table"],
        *(cell | {"set": f"{cell['set']}, {cell['subset']}"} for cell in result["by"] + result["slices"]),
    ]
    notes = list(dict.fromkeys(note for cell in cells for note in cell["notes"]))
    rows = [
        [
            *(cell[key] for key in ("reader", "system", "set")),
            display.estimate(cell["f1"], cell["low"], cell["high"]),
            display.estimate(cell["difference"], cell["difference_low"], cell["difference_high"], "+"),
            cell["baseline"] or "",
            "n/a" if cell["p_holm"] is None else f"{cell['p_holm']:.2g}",
            ",".join(str(notes.index(note) + 1) for note in cell["notes"]),
        ]
        for cell in cells
    ]
    header = ["reader", "system", "set", "F1 [95%]", "difference [95%]", "from", "corrected p", "notes"]
    footnotes = [f"({number}) {note}." for number, note in enumerate(notes, 1)]
    lines = [display.table([header, *rows]), *footnotes] if rows else []
    shares = [[s["set"], s["system"], display.estimate(s["percent"], s["low"], s["high"])] for s in result["audits"]]
    lines += [display.table([["set", "solved by", "percent [95%]"], *shares])] if shares else []
    return "\n".join([*lines, *result["remarks"], *result["headline"], f"Wrote {', '.join(result['files'])}"])


def add_commands(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "reproduce",
        "run the paper's grid of setups, readers and seeds, and write its report",
        "reproduce --workdir runs/paper --setups baseline,transfer_bart --readers tase --seeds 0,1,2",
        _reproduce,
        _show_grid,
    )
    parser.add_argument("--workdir", required=True, metavar="W", help="holds one folder per run; it resumes")
    parser.add_argument("--setups", type=_listed, default=list(paper.F1), help="names or config files (default: all 8)")
    parser.add_argument("--readers", type=_listed, default=["tase", "span"], help="default: tase,span")
    parser.add_argument(
        "--size", choices=("large", "base", "medium", "small", "tiny"), default="large", help="default: large"
    )
    parser.add_argument("--seeds", type=_seeds, default=[0], help="the seeds themselves, as in 0,1,2 (default: 0)")
    parser.add_argument(
        "--sweep",
        action="append",
        default=[],
        metavar="KEY=a,b,c",
        help="run each value of a setting; repeat it for a grid",
    )
    parser.add_argument(
        "--fast", action="store_true", help="use the variant `fast`: fused attention, without its dropout"
    )
    parser.add_argument("--as-published", action="store_true", help="use the variant `published`")
    parser.add_argument("--dry-run", action="store_true", help="list the runs, their steps and any missing data")
    parser.set_defaults(overrides=[])
    parser.description = f"{parser.description} --config.KEY=VALUE changes a setting in every run."
    options.add_data_dir(parser)
    options.add_hosts(parser)

    parser = options.command(
        commands,
        "report",
        "write one page of results, and its table as Markdown, LaTeX and CSV",
        "report runs/paper --out report.html",
        _report,
        _show_report,
    )
    parser.add_argument(
        "workdirs",
        nargs="+",
        metavar="W",
        help="a run folder, a folder of them, or an --out of evaluate, score or audit",
    )
    parser.add_argument("--out", required=True, metavar="R.html", help="R.md, R.tex and R.csv are written beside it")
    parser.add_argument(
        "--by", action="append", default=[], metavar="AUDIT", help="divide the audited set's scores; once for each set"
    )
    parser.add_argument("--baseline", metavar="RUN", help="take every difference from this folder's row, or this row")
    options.add_slices(parser)
