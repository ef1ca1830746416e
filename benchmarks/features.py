"""Time and peak memory of the library, abstention, metadata and integer exports, by interface.

python -m benchmarks.features HAM10000 WORK [--counts 10 10000]
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import tyro
from PIL import Image

from benchmarks.server_load import measure_server
from benchmarks.timing import (
    POCKETDERM_COMMAND,
    build_cli_command,
    build_python_command,
    time_command,
)
from pocketderm.io.parallel import map_in_threads

_SIZES = ((333, 250), (411, 411), (275, 490))
_MODEL, _METADATA_MODEL = "mobilenetv3_small-isic2019", "cbam_effnet-pad_ufes_20"
_METADATA = {"age": 60, "region": "FACE", "itch": True}
_LIBRARY_SETUP = """
import pathlib, sys
from apnet_tf import APNet
from common.explain import compute_gradcam
from common.input_pipeline import build_dataset
files = sorted(pathlib.Path(sys.argv[1]).iterdir())
model = APNet.from_preset("apnet-isic2019")
"""
_LIBRARY_CALLS = {
    "fit": """
import keras
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit(build_dataset(files, [0, 1] * (len(files) // 2), model=model, augment=True), verbose=0)
""",
    "compute_gradcam": "compute_gradcam(model, model.preprocess_images(files))",
}


def _write_inputs(ham10000: Path, directory: Path, count: int) -> None:
    sources = sorted((ham10000 / "images").iterdir())[:count]
    directory.mkdir(parents=True)

    def write_image(index: int) -> None:
        image = Image.open(sources[index]).resize(_SIZES[index % len(_SIZES)])
        image.save(directory / sources[index].name, quality=90)

    list(map_in_threads(write_image, range(len(sources))))
    table = pd.DataFrame({"image": [source.name for source in sources]} | _METADATA)
    table.to_csv(directory.with_suffix(".csv"), index=False)


def _measure_features(data: Path, export: Path) -> Iterator[tuple[str, str, float, float]]:
    for name, call in _LIBRARY_CALLS.items():
        yield name, "Python", *time_command([sys.executable, "-c", _LIBRARY_SETUP + call, data])[:2]
    for name, model, options in (
        ("abstention", _MODEL, {}),
        ("metadata", _METADATA_MODEL, {"metadata_file": data.with_suffix(".csv")}),
        ("integer export", export, {}),
    ):
        call = "predict", [model, data], options
        yield name, "command line", *time_command(build_cli_command(*call))[:2]
        yield name, "Python", *time_command(build_python_command(*call))[:2]
        yield name, "HTTP", *measure_server(model, data, _METADATA if options else {})


def run_benchmark(
    ham10000: Path, work_directory: Path, /, counts: tuple[int, ...] = (10, 10_000)
) -> None:
    """Print a row for each feature, interface and count.

    Args:
        ham10000: The dataset's directory. Its images are resized to three odd sizes.
        work_directory: A scratch directory.
        counts: Even numbers of images.
    """
    export = work_directory / "integer"
    if not export.exists():
        flags = ["--format", "litert", "--int8", "--integer-io", "--out", export]
        time_command([*POCKETDERM_COMMAND, "export", _MODEL, *flags])
    for count in counts:
        data = work_directory / str(count)
        if not data.exists():
            _write_inputs(ham10000, data, count)
        for name, interface, seconds, megabytes in _measure_features(data, export):
            print(f"{count},{name},{interface},{seconds:.2f} s,{megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    tyro.cli(run_benchmark)
