#!/usr/bin/env python3
"""Runs one corefqa command as several hosts on this machine.

    python launch/local.py --hosts 2 --cpu-devices 2 -- train --config=baseline:tase,tiny --workdir runs/two \\
        --config.data.train=data_prep/samples/questions-train.json --config.data.eval=

One process already uses all of a machine's GPUs, so this is mainly for trying a multi-host run before paying for one.
"""

import argparse
import os
import shlex
import signal
import socket
import subprocess
import sys
import time

GRACE_SECONDS = 20
"""How long the others get to say why, once one host has failed."""


def commands(args: argparse.Namespace) -> list[tuple[dict[str, str], list[str]]]:
    """Each host's additions to the environment, and its command."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"127.0.0.1:{free.getsockname()[1]}"
    made = []
    for host in range(args.hosts):
        if args.gpus:
            devices = {"JAX_LOCAL_DEVICE_IDS": ",".join(str(host * args.gpus + gpu) for gpu in range(args.gpus))}
        else:
            devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(args.cpu_devices)}
        flags = [f"--coordinator={coordinator}", f"--hosts={args.hosts}", f"--host={host}"]
        made.append((devices, [sys.executable, "-P", "-m", "corefqa_jax", *args.command, *flags]))
    return made


def supervise(hosts: list[subprocess.Popen[bytes]]) -> int:
    """Waits for all, and returns the status of the first that failed."""

    def forward(*_: object) -> None:
        # As SIGTERM, since Ctrl-C has reached them already, and a second one would mean "do not save".
        for host in hosts:
            host.terminate()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, forward)
    while None in (codes := [host.poll() for host in hosts]) and not any(codes):
        time.sleep(0.05)
    if not any(codes):
        return 0
    index, code = min(((index, code) for index, code in enumerate(codes) if code), key=lambda pair: pair[1])
    deadline = time.monotonic() + GRACE_SECONDS
    for host in hosts:
        try:
            host.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            host.kill()
            host.wait()
    if code < 0:
        print(f"Host {index} was killed by {signal.Signals(-code).name}. The same command resumes.", file=sys.stderr)
    return 128 - code if code < 0 else code


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hosts", type=int, default=2, help="how many processes (default: 2)")
    devices = parser.add_mutually_exclusive_group()
    devices.add_argument("--cpu-devices", type=int, default=1, metavar="N", help="simulated ones for each (default: 1)")
    devices.add_argument("--gpus", type=int, default=0, metavar="N", help="real ones for each")
    parser.add_argument("--dry-run", action="store_true", help="print the commands, and start nothing")
    parser.add_argument("command", nargs="+", help="after --, what would follow `corefqa`")
    args = parser.parse_args()
    if min(args.hosts, args.cpu_devices, args.gpus + 1) < 1:
        parser.error("hosts and devices are counted from 1")
    if args.dry_run:
        for devices_, command in commands(args):
            print(shlex.join([*(f"{key}={value}" for key, value in devices_.items()), *command]), "&")
        return 0
    return supervise([subprocess.Popen(command, env=os.environ | added) for added, command in commands(args)])


if __name__ == "__main__":
    sys.exit(main())
