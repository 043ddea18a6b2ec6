"""Timing, memory and printing, for the benchmark scripts."""

import multiprocessing
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

Row = dict[str, Any]


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def alone(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def timed(function: Callable[[], Any], repeats: int = 1) -> float:
    """The median time of a call, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def peak_gb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


def cost(function: Callable[[], Any]) -> Cost:
    """The median time of as many calls as fit in a second and a half, and their peak memory."""
    Path("/proc/self/clear_refs").write_text("5")
    times = [timed(function)]
    while sum(times) < 1.5:
        times.append(timed(function))
    return Cost(float(np.median(times)), peak_gb())


def process_cost(command: Sequence[Any], status: int = 0) -> Cost:
    """Of a whole process. A small one starts it, as a child inherits its parent's peak."""
    start = time.perf_counter()
    watcher = "import os, sys, subprocess as s; p = s.Popen(sys.argv[1:], stdout=s.DEVNULL); "
    watcher += "_, c, use = os.wait4(p.pid, 0); print(os.waitstatus_to_exitcode(c), use.ru_maxrss)"
    output = subprocess.check_output([sys.executable, "-S", "-c", watcher, *map(str, command)])
    code, kilobytes = map(int, output.split())
    if code != status:
        raise RuntimeError(f"{command} ended with status {code}.")
    return Cost(time.perf_counter() - start, kilobytes * 1024 / 1e9)


def show(title: str, table: Any) -> None:
    print(f"\n{title}\n{pd.DataFrame(table).to_string(float_format='{:.4g}'.format)}", flush=True)
