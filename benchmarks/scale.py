"""Time and peak memory of every command, through each interface, as the data grows.

python -m benchmarks.scale WORK [--counts 10 10000] [--commands audit predict ...]
"""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from PIL import Image

from benchmarks.server_load import measure_server
from benchmarks.timing import build_cli_command, build_python_command, time_command

_SHORT_TRAINING = {"image_size": 32, "epochs": 1}


def _generate_images(directory: Path, count: int) -> None:
    """Small noise images: decoding is then cheap, so anything quadratic shows."""
    rng = np.random.default_rng(count)
    for number in range(count):
        file = directory / ("nv", "mel")[number % 2] / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (48, 64, 3), np.uint8)).save(file)


def _list_calls(
    data: Path, output_directory: Path
) -> dict[str, tuple[list[object], dict[str, Any]]]:
    """Each command's arguments and options. Those after train use its run."""
    run = output_directory / "run"
    return {
        "audit": ([data], {}),
        "split": ([data], {"out": output_directory / "split.csv"}),
        "train": (["apnet"], {"data": data, "out": run, **_SHORT_TRAINING}),
        "study": (
            ["apnet.oversampling"],
            {"data": data, "out": output_directory / "study", **_SHORT_TRAINING},
        ),
        "evaluate": ([run], {"data": data}),
        "predict": ([run, data], {"out": output_directory / "answers.csv"}),
        "explain": ([run, data], {"out": output_directory / "heat"}),
        "export": ([run], {"format": "litert", "out": output_directory / "export"}),
        "profile": ([run], {}),
        "report": ([run], {"out": output_directory / "report.html"}),
    }


def _measure_commands(
    data: Path, output_directory: Path, commands: tuple[str, ...]
) -> Iterator[tuple[Any, ...]]:
    for interface, command in {
        "command line": build_cli_command,
        "Python": build_python_command,
    }.items():
        shutil.rmtree(output_directory, ignore_errors=True)
        for command_name, call in _list_calls(data, output_directory).items():
            if not commands or command_name in commands:
                yield command_name, interface, *time_command(command(command_name, *call))[:2]
    if not commands or "serve" in commands:
        yield "serve", "HTTP", *measure_server(output_directory / "run", data, {})


def run_benchmark(
    work_directory: Path, /, counts: tuple[int, ...] = (10, 10_000), commands: tuple[str, ...] = ()
) -> None:
    """Print a row for each command, interface and count.

    Args:
        work_directory: A scratch directory.
        counts: Numbers of images.
        commands: Only these commands. Those that take a model need train among them.
    """
    for count in counts:
        data = work_directory / str(count)
        if not data.exists():
            _generate_images(data, count)
        for command_name, interface, seconds, megabytes in _measure_commands(
            data, work_directory / "out", commands
        ):
            print(
                f"{count},{command_name},{interface},{seconds:.2f} s,{megabytes:.0f} MB", flush=True
            )


if __name__ == "__main__":
    tyro.cli(run_benchmark)
