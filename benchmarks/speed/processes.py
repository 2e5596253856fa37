"""Running one contender as a whole process, and what the operating system saw of it."""

import contextlib
import dataclasses
import json
import os
import pathlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import Any

_PEERS = pathlib.Path(__file__).with_name("peers.py")
# With glibc's defaults, PyTorch on a CPU gives each large tensor back to the kernel, and faults it in again.
_KEEP_MEMORY = ("mmap_max=0", "trim_threshold=17179869184", "arena_max=1", "hugetlb=1")

_PRODUCT_RATE = """
import time, numpy, torch, jax
rows, inner, columns = 2048, 768, 3072
a, b = torch.randn(rows, inner), torch.randn(columns, inner)
x, y, product = jax.device_put(a.numpy()), jax.device_put(b.numpy()), jax.jit(lambda x, y: x @ y.T)
products = [lambda: a @ b.T, lambda: product(x, y).block_until_ready(), lambda: a.numpy() @ b.numpy().T]
seconds = []
for product_of in products:
    for _ in range(20):
        start = time.perf_counter()
        product_of()
        seconds.append(time.perf_counter() - start)
print(2 * rows * inner * columns / min(seconds))
"""


@dataclasses.dataclass(frozen=True)
class Finished:
    started_at: float
    seconds: float
    peak_bytes: int
    output: Any
    seen: dict[pathlib.Path, tuple[float, int]]


def _peak_bytes(process: int) -> int:
    # Not getrusage, which reports at least what this process held when it started the other.
    with contextlib.suppress(OSError):
        for line in pathlib.Path(f"/proc/{process}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024
    return 0


def python(
    arguments: Sequence[Any],
    environment: Mapping[str, str] | None = None,
    watch: Sequence[pathlib.Path] = (),
    kill: bool = False,
    status: int = 0,
) -> Finished:
    """Notes the seconds and the peak memory at which each watched path appears. `kill` stops once all have.

    The output is the JSON that it printed or, if it was meant to fail, its message.
    """
    seen: dict[pathlib.Path, tuple[float, int]] = {}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        command, started_at, peak = [sys.executable, *map(str, arguments)], time.time(), 0
        variables = {**os.environ, **(environment or {})}
        with subprocess.Popen(command, stdout=out, stderr=err, env=variables) as process:
            while process.poll() is None:
                peak = max(peak, _peak_bytes(process.pid))
                seen |= {path: (time.time() - started_at, peak) for path in watch if path not in seen and path.exists()}
                if kill and len(seen) == len(watch):
                    process.kill()
                    return Finished(started_at, time.time() - started_at, peak, None, seen)
                time.sleep(0.02)
        seconds = time.time() - started_at
        out.seek(0)
        err.seek(0)
        if process.returncode != status:
            raise RuntimeError(f"{' '.join(command)} ended with status {process.returncode}:\n{err.read()[-3000:]}")
        return Finished(started_at, seconds, peak, err.read() if status else json.load(out), seen)


def corefqa(*arguments: Any, watch: Sequence[pathlib.Path] = (), kill: bool = False, status: int = 0) -> Finished:
    return python(["-m", "corefqa_jax", *arguments, "--json"], watch=watch, kill=kill, status=status)


def peer(task: str, model: str, layout: str, dtype: str, work: pathlib.Path) -> Finished:
    tunables = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{each}" for each in _KEEP_MEMORY)}
    return python([_PEERS, task, model, layout, dtype, work], tunables if layout == "unpadded" else None)


def product_rate() -> float:
    """The best FLOP/s that any library reaches on one product in fp32 on this CPU."""
    return python(["-c", _PRODUCT_RATE]).output
