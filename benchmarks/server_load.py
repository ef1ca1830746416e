"""Mixed requests from eight clients, on loopback: python -m benchmarks.server_load MODEL PHOTOS"""

import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx

import pocketderm
from benchmarks.timing import POCKETDERM_COMMAND

_CLIENTS, _REQUESTS, _ROUNDS = 8, 200, 3


@contextmanager
def start_server(model: str | Path) -> Iterator[tuple[httpx.Client, Callable[[str], float]]]:
    """A client of a new server, and a reader of the server's memory figures in megabytes."""
    command = [*POCKETDERM_COMMAND, "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:

        def read_memory(field: str) -> float:
            status = Path(f"/proc/{server.pid}/status").read_text()
            return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024

        try:
            address = re.search(
                r"http://\S+", next(filter(lambda line: "http" in line, server.stderr))
            )[0]
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                yield client, read_memory
        finally:
            server.terminate()


def measure_server(model: str | Path, data: Path, metadata: dict) -> tuple[float, float]:
    """Return the seconds from a server's start to its last answer for `data`, and its peak MB."""
    start_time, form = time.perf_counter(), {"metadata": json.dumps(metadata)}
    with start_server(model) as (client, read_memory), ThreadPoolExecutor(4) as clients:

        def post_image(file: Path) -> None:
            files = {"file": file.read_bytes()}
            client.post("api/predict", data=form, files=files).raise_for_status()

        list(clients.map(post_image, data.rglob("*.jpg")))
        return time.perf_counter() - start_time, read_memory("VmHWM")


def run_benchmark(model: str, directory: str) -> None:
    images = [file.read_bytes() for file in sorted(Path(directory).glob("*.jpg"))[:40]]
    expected = [
        prediction.probabilities for prediction in pocketderm.Predictor(model).stream(images)
    ]
    invalid_requests = {7: (b"", 422), 13: (images[0][:5000], 422), 19: (bytes(65 * 10**6), 413)}
    with start_server(model) as (client, read_memory):

        def post_request(number: int) -> str:
            content, status = invalid_requests.get(number % 20, (images[number % len(images)], 200))
            response = client.post(
                "api/predict", params={"pictures": number % 2}, files={"file": ("a.jpg", content)}
            )
            is_correct = (
                status != 200
                or response.json().get("probabilities") == expected[number % len(images)]
            )
            verdict = "as expected" if is_correct and response.status_code == status else "WRONG"
            return f"{response.status_code} {verdict}"

        for _ in range(_ROUNDS):
            start_time = time.perf_counter()
            with ThreadPoolExecutor(_CLIENTS) as clients:
                outcomes = Counter(clients.map(post_request, range(_REQUESTS)))
            seconds = time.perf_counter() - start_time
            print(f"{dict(outcomes)} in {seconds:.1f} s; {read_memory('VmRSS'):.0f} MB")


if __name__ == "__main__":
    run_benchmark(*sys.argv[1:])
