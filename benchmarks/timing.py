"""One whole process, timed with an empty cache."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

POCKETDERM_COMMAND = [sys.executable, "-m", "pocketderm"]
Row = dict[str, object]


class TimedProcess(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident memory of the process, or of its largest child."""
    lines: list[tuple[float, str]]
    """What it wrote, and after how many seconds."""


def get_cpu_name() -> str:
    """With its widest vector instructions, which decide more than its name does."""
    cpu_info = Path("/proc/cpuinfo").read_text()
    name = re.findall(r"model name\s*: (.*)", cpu_info) or ["unnamed"]
    return name[0] + (
        ", AVX-512" if "avx512f" in cpu_info else ", AVX2" if "avx2" in cpu_info else ""
    )


def build_cli_command(
    command_name: str, arguments: list[object], options: dict[str, Any]
) -> list[object]:
    flags = [word for key, value in options.items() for word in (f"--{key}", value)]
    return [*POCKETDERM_COMMAND, command_name, *arguments, *flags]


def build_python_command(
    command_name: str, arguments: list[object], options: dict[str, Any]
) -> list[object]:
    serializable = {
        key: value if isinstance(value, int) else str(value) for key, value in options.items()
    }
    call = f"pocketderm.{command_name}(*{list(map(str, arguments))!r}, **{serializable!r})"
    return [sys.executable, "-c", f"import pocketderm; {call}"]


def time_command(
    command: Sequence[object], limit: int | None = None, **variables: str
) -> TimedProcess:
    """With a `limit` in seconds, the process is stopped there, and that is no failure."""
    with tempfile.TemporaryDirectory() as cache:
        start_time = time.perf_counter()
        with subprocess.Popen(
            list(map(str, ["timeout", limit, *command] if limit else command)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | {"POCKETDERM_CACHE": cache} | variables,
        ) as process:
            lines = [(time.perf_counter() - start_time, line) for line in process.stdout or ()]
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
    if status and not (limit and seconds >= limit):
        sys.exit(f"{command} failed:\n{''.join(line for _, line in lines[-30:])}")
    return TimedProcess(seconds, usage.ru_maxrss / 1024, lines)
