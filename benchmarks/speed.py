"""Times us and the peers in turn, as whole processes, each with an empty cache.

python -m benchmarks.speed HAM10000 WORK --torch PYTHON --keras PYTHON [--jobs train predict ...]
"""

import os
import shutil
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import pandas as pd
import tyro

from benchmarks.inputs import write_inputs, write_training_set
from benchmarks.race import race_paper_recipe, race_peers
from benchmarks.timing import POCKETDERM_COMMAND, Row, TimedProcess, get_cpu_name, time_command

RESULTS = Path(__file__).with_name("speed.csv")
PEERS = Path(__file__).with_name("peers")
_ROW_KEY = ["cpu", "job", "peer"]
JobType = Literal["train", "predict", "gradcam", "audit", "accuracy", "recipes", "gpu"]
_CPU_JOBS = get_args(JobType)[:-1]

# Size, batch, and what makes our job the peers': no oversampling, and every layer trained.
NETWORKS = {
    "apnet": (256, 32, ["--balance", "none"]),
    "skinnet14": (32, 128, ["--preprocess.fast"]),
    "lightdermo": (256, 64, ["--balance", "none"]),
    "cbam_effnet": (256, 64, ["--pretrained", "none", "--phases.0.share", "0.001"]),
}


class Job(NamedTuple):
    name: str
    commands: dict[str, list[object]]
    output: Path | None = None


def _list_jobs(
    job_type: JobType, network: str, ham10000: Path, work_directory: Path, pythons: dict[str, str]
) -> Iterator[Job]:
    model, heatmap_directory, files = (
        work_directory / network,
        work_directory / "drawn",
        work_directory / "files",
    )
    peers = {
        "keras": ["env", "TF_ENABLE_ONEDNN_OPTS=1", pythons["keras"], PEERS / "plain_keras.py"],
        "pytorch": [pythons["torch"], PEERS / "pytorch.py"],
    }
    if not pythons["keras"]:
        del peers["keras"]
    if job_type in ("train", "gpu"):
        if job_type == "gpu":
            files = work_directory / "all_files"
        size, batch, flags = NETWORKS[network]
        commands = {
            name: [*peer, "train_network", network, size, batch, 5, files, model]
            for name, peer in peers.items()
        }
        our_entry = [
            *POCKETDERM_COMMAND,
            "train",
            network,
            "--data",
            files,
            "--out",
            model,
            "--epochs",
            5,
            *flags,
        ]
        label = network
        if job_type == "gpu":
            backend = os.environ.get("KERAS_BACKEND", "tensorflow")
            label = f"{network} on all images, {backend} on {_get_gpu_name()}"
        yield Job(f"five epochs: {label}", {"ours": our_entry, **commands}, model)
    elif job_type == "predict":
        time_command([*peers["pytorch"], "export_onnx", model])
        peers["onnxruntime"] = [pythons["torch"], PEERS / "onnx_runtime.py"]
        inputs = {
            "500 at 600x450": files,
            "50 of 12 MP": work_directory / "photos",
            "one image": min(files.rglob("*.jpg")),
        }
        for label, path in inputs.items():
            commands = {"ours": [*POCKETDERM_COMMAND, "predict", model, path]}
            commands |= {
                name: [*peer, "predict_files", model, path] for name, peer in peers.items()
            }
            yield Job(f"predict {label}: {network}", commands)
    elif job_type == "gradcam" and network in ("apnet", "lightdermo"):
        our_entry = [
            *POCKETDERM_COMMAND,
            "explain",
            model,
            work_directory / "hundred",
            "--out",
            heatmap_directory,
            "--method",
            "gradcam",
        ]
        peer_entry = [
            *peers["keras"],
            "draw_gradcam",
            model,
            work_directory / "hundred",
            heatmap_directory,
        ]
        yield Job(
            f"Grad-CAM for 100: {network}",
            {"ours": our_entry, "keras": peer_entry},
            heatmap_directory,
        )
    elif job_type == "audit" and network == "apnet":
        check = (
            f"from cleanvision import Imagelab; Imagelab('{ham10000}/images')"
            ".find_issues(dict(near_duplicates={}, exact_duplicates={}))"
        )
        peer_entry = [pythons["torch"], "-c", check]
        yield Job(
            "audit HAM10000",
            {"ours": [*POCKETDERM_COMMAND, "audit", ham10000], "cleanvision": peer_entry},
        )


def _get_gpu_name() -> str:
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    return " + ".join(subprocess.check_output(command, text=True).splitlines())


def _measure_job(job: Job, repeats: int) -> Iterator[Row]:
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(repeats):
        for tool, command in job.commands.items():
            training = bool({"train", "train_network"} & set(command))
            if job.output and (tool == "ours" or not training):
                shutil.rmtree(job.output, ignore_errors=True)
            run = time_command(command)
            times[job.name][tool].append(run.seconds)
            if training:
                times[job.name.replace("five epochs", "one warm epoch")][tool].append(
                    _get_warm_epoch_seconds(run)
                )
    for name, by_tool in times.items():
        our_entry = statistics.median(by_tool.pop("ours"))
        for peer, seconds in by_tool.items():
            peer_entry = statistics.median(seconds)
            yield {
                "job": name,
                "peer": peer,
                "repeats": repeats,
                "our_seconds": our_entry,
                "peer_seconds": peer_entry,
                "ratio": peer_entry / our_entry,
            }


def _get_warm_epoch_seconds(run: TimedProcess) -> float:
    """The median time from one epoch's end to the next."""
    return (
        pd.Series([elapsed for elapsed, line in run.lines if line.startswith("Epoch")])
        .diff()
        .median()
    )


def _record_rows(measured: Iterable[Row]) -> None:
    rows = pd.DataFrame(measured).round(2).assign(cpu=get_cpu_name())
    print(rows.to_string(header=False, index=False), flush=True)
    table = pd.concat([pd.read_csv(RESULTS) if RESULTS.exists() else None, rows])
    table.drop_duplicates(_ROW_KEY, keep="last").sort_values(_ROW_KEY).to_csv(RESULTS, index=False)


def run_benchmark(
    ham10000: Path,
    work_directory: Path,
    /,
    torch: str,
    keras: str = "",
    jobs: tuple[JobType, ...] = _CPU_JOBS,
    networks: tuple[str, ...] = tuple(NETWORKS),
    repeats: int = 3,
) -> None:
    """Update speed.csv. predict and gradcam use the models that train leaves in WORK.

    Args:
        ham10000: The dataset's directory.
        work_directory: A scratch directory.
        torch: A Python with the packages in peers/pytorch.txt.
        keras: A Python with the packages in peers/keras.txt. train and gpu can do without.
        jobs: Which kinds of job. gpu is train on every image, and needs an NVIDIA GPU.
        networks: Which networks.
        repeats: Runs of each command; the median is kept. accuracy and recipes have one.
    """
    if set(jobs) != {"gpu"}:
        write_inputs(ham10000, work_directory)
    pythons = {"torch": torch, "keras": keras}
    for job_type in jobs:
        if job_type == "gpu":
            write_training_set(ham10000, work_directory / "all_files")
        if job_type == "accuracy":
            _record_rows(race_peers(ham10000, work_directory, pythons))
        for network in networks:
            if job_type == "recipes":
                _record_rows(race_paper_recipe(network, ham10000, work_directory))
            for job in _list_jobs(job_type, network, ham10000, work_directory, pythons):
                _record_rows(_measure_job(job, repeats))


if __name__ == "__main__":
    tyro.cli(run_benchmark)
