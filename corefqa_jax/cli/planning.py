"""`plan`."""

import argparse

from corefqa_jax.cli import display, options
from corefqa_jax.cli.options import Result


def _plan(args: argparse.Namespace) -> Result:
    options.start_jax(args)
    from corefqa_jax.training import memory, settings

    return memory.estimate(
        settings.resolve(settings.load_config(args.config, args.overrides)), args.topology, args.data_dir
    )


def _show(result: Result) -> str:
    needed, state, capacity = (
        result[key] / 1e9 for key in ("bytes_per_device", "state_bytes_per_device", "capacity_bytes")
    )
    mesh = ", ".join(f"{axis}={size}" for axis, size in result["mesh"].items())
    rows = [
        [
            " + ".join(stage["datasets"]) + (" *" if stage["assumed"] else ""),
            "?" if stage["steps"] is None else f"{stage['steps']:,}",
            f"{stage['microbatches']} x {stage['rows_per_microbatch']}",
            f"{stage['padding']:.0%}",
            f"{stage['spare_rows']:.0%}",
        ]
        for stage in result["stages"]
    ]
    verdict = "it fits" if result["fits"] else "IT DOES NOT FIT"
    lines = [
        f"{result['topology']}, {result['devices']} chips (mesh {mesh}): {verdict}.",
        f"A chip needs {'' if result['fits'] else 'at least '}{needed:.2f} GB and has {capacity:.1f}. "
        f"Weights and optimiser state take {state:.2f} GB.",
        display.table([["stage", "steps", "passes x rows", "padding", "spare rows"], *rows]),
    ]
    if any(stage["assumed"] for stage in result["stages"]):
        lines.append("* Assumed to have Quoref's lengths. With the set and the encoder fetched, its own are used.")
    if result["remedies"]:
        lines += ["Try, in this order:", *(f"  {remedy}" for remedy in result["remedies"])]
    return "\n".join(lines)


def add_commands(commands: options.Commands) -> None:
    parser = options.command(
        commands,
        "plan",
        "compile a config's step for a TPU slice, without one, and report the memory that a chip needs",
        "plan --config=baseline:tase,large --topology v5e:2x4",
        _plan,
        _show,
    )
    options.add_config(parser)
    parser.add_argument("--topology", required=True, help="as in v4:2x2x2, v5e:2x4, v5p:2x2x1 or v6e:4x4")
    options.add_data_dir(parser)
