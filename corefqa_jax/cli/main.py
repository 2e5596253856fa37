"""Parsing the command line, printing the result, and turning bad input into status 2."""

import argparse
import atexit
import contextlib
import errno
import gc
import importlib.metadata
import io
import json
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence

from corefqa_jax.cli import asking, auditing, challenge, conversion, data, models, planning, resolving, scoring, studies
from corefqa_jax.configs import removed
from corefqa_jax.runtime import signals
from data_prep.common import locations, progress, terminal
from data_prep.errors import InputError, Transient


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="corefqa",
        description="Coreference reasoning in reading comprehension.",
        epilog="example:\n  corefqa resolve story.txt\n  corefqa inspect train.json dev.json",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=importlib.metadata.version("corefqa"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for group in (resolving, asking, data, conversion, models, planning, scoring, studies, auditing, challenge):
        group.add_commands(commands)
    return parser


def parse(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = _parser()
    args, rest = parser.parse_known_args(argv)
    if "overrides" in args:
        # `--config.seed 1` is `--config.seed=1`.
        while rest and rest[0].startswith("--config."):
            flag = rest.pop(0).removeprefix("--config.")
            takes_next = "=" not in flag and rest and not rest[0].startswith("--")
            args.overrides = [*args.overrides, f"{flag}={rest.pop(0)}" if takes_next else flag]
    if rest:
        upgrade = removed.message(rest[0].removeprefix("--")) if "overrides" in args else ""
        parser.error(upgrade or f"unrecognized arguments: {' '.join(rest)}")
    return args


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        import tqdm

        # Through tqdm, so that a message does not land in the middle of a progress bar.
        text = ("Warning: " if record.levelno >= logging.WARNING else "") + self.format(record)
        tqdm.tqdm.write(terminal.inert(text), sys.stderr)


def _log_from(level: int) -> None:
    for package in ("corefqa_jax", "data_prep"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_Stderr()], False
        logger.setLevel(level)


@contextlib.contextmanager
def _hosts(args: argparse.Namespace) -> Iterator[bool]:
    """Joins the other hosts, if that was asked for. Yields whether this one speaks for all."""
    given = [getattr(args, name, None) for name in ("coordinator", "hosts", "host")]
    if given == [None] * 3 and not getattr(args, "distributed", False):
        yield True
        return
    if 0 < given.count(None) < 3 or (args.coordinator and not args.coordinator.rpartition(":")[2].isdecimal()):
        raise InputError("Give all of --coordinator ADDRESS:PORT, --hosts and --host, or else --distributed alone.")
    from corefqa_jax.runtime import hosts

    # Gloo writes its greetings to the process's stdout, which is for results.
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
    os.dup2(2, 1)
    hosts.join(*given)
    try:
        with hosts.explained_loss():
            if not hosts.is_leader():
                _log_from(logging.ERROR)
                progress.hide()
            yield hosts.is_leader()
    except ConnectionAbortedError as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)  # An orderly exit would wait for hosts that are not coming.


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """For faults that can come from any line."""
    try:
        yield
    except MemoryError as error:
        raise InputError(
            "The machine ran out of memory. Divide the input into several files, or give it more."
        ) from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise InputError(f"cannot write {error.filename or 'a file'}: {error.strerror}") from error
        if fault := locations.bucket_fault(error, "cannot use a gs:// path"):
            raise fault from error
        raise


def _print(pieces: Iterable[str], to_the_end: bool = False) -> int:
    """With `to_the_end`, the work that makes the pieces goes on though nobody reads them."""
    for piece in pieces:
        try:
            print(piece, end="", flush=True)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python would complain again at exit.
            if not isinstance(error, BrokenPipeError):  # That is a reader, such as `head`, that has had enough.
                print(f"Error: cannot write the result to stdout: {error.strerror}", file=sys.stderr)
                return 2
            if not to_the_end:
                break
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Without `argv`, this is the process's own command, and a signal ends the process."""
    if argv is None:
        signals.end_the_process_from_now_on()
        # The libraries make a million objects that live to the end, and looking through them is a tenth of an `ask`.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        # With no room for a compiled program, it is just compiled again next time.
        warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
    args = parse(argv)
    _log_from(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Users' text may hold what their terminal cannot show.
    try:
        with _explained(), _hosts(args) as speaks:
            if isinstance(result := args.run(args), Iterator):  # It words its result as it goes.
                return _print(result, to_the_end=bool(args.out))
    except InputError as error:
        print(terminal.inert(f"Error: {error}"), file=sys.stderr)
        return 1 if isinstance(error, Transient) else 2
    except KeyboardInterrupt as interrupt:
        stop = interrupt if isinstance(interrupt, signals.Stopped) else signals.Stopped(signal.SIGINT)
        print(stop, file=sys.stderr)
        return stop.status
    if speaks and (status := _print([json.dumps(result) if args.json else terminal.inert(args.show(result)), "\n"])):
        return status
    return 1 if result.get("failed") else 0
