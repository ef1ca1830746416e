"""Validation scores against the epoch, under the papers' protocols and by lesion.

python -m benchmarks.leakage [RUN...]

It updates the runs' rows of benchmarks/leakage.csv, and draws docs/leakage.png from that file.
"""

from pathlib import Path

import pandas as pd
import tyro
from matplotlib.figure import Figure

from pocketderm.registry import PAPERS
from pocketderm.storage.lookup import open_model
from pocketderm.storage.results import load_history
from pocketderm.visualization.plots import render_figure

RESULTS_PATH = Path(__file__).with_suffix(".csv")
PLOT_PATH = Path(__file__).parents[1] / "docs" / "leakage.png"
RUN_KEY = ["network", "protocol"]
TITLES = {"apnet": "APNet, melanoma", "skinnet14": "SkinNet-14, seven classes"}
METRICS = {"val_accuracy": "Validation accuracy", "val_macro_auc": "Validation macro AUC"}
PROTOCOLS = {
    "paper": ("The paper's protocol (leaks)", "#c2571a"),
    "paper_without_flips": ("The same, without our flips (leaks)", "#7a3e9d"),
    "group": ("By lesion", "#1f5fa8"),
}


def read_history(path: Path) -> pd.DataFrame:
    """Return a leakage study's run as rows of leakage.csv."""
    run = open_model(path)
    recipe, protocol = run.info.recipe, run.info.data.protocol
    if recipe.network == "skinnet14" and protocol == "paper" and not recipe.augment.flips:
        protocol = "paper_without_flips"
    history = load_history(run).assign(network=recipe.network, protocol=protocol)
    return history[[*RUN_KEY, "epoch", *METRICS]].round(4)


def plot_histories(results: pd.DataFrame) -> Figure:
    """Plot each metric of each network, with the accuracy that its paper reports."""
    reported = {item.recipe: item.scores for paper in PAPERS for item in paper.reported}
    figure = Figure((9, 5.6), layout="constrained")
    grid = figure.subplots(len(METRICS), len(TITLES), sharex="col", sharey="row")
    for column, (network, title) in zip(grid.T, TITLES.items(), strict=True):
        for axes, metric in zip(column, METRICS, strict=True):
            for protocol, rows in results[results["network"] == network].groupby("protocol"):
                label, color = PROTOCOLS[protocol]
                axes.plot(rows["epoch"], rows[metric], color=color, linewidth=1, label=label)
            axes.spines[["top", "right"]].set_visible(False)
        accuracy = reported[f"{network}.paper"]["accuracy"]
        column[0].axhline(accuracy, color="black", linestyle=":", label="The paper's test accuracy")
        column[0].set_title(title)
        column[-1].set_xlabel("Epoch")
    for axes, label in zip(grid[:, 0], METRICS.values(), strict=True):
        axes.set_ylabel(label)
    handles, labels = grid[0, -1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=2, frameon=False)
    return figure


def run_benchmark(runs: tuple[Path, ...] = (), /) -> None:
    """Store the histories of `runs`, and draw the plot.

    Args:
        runs: Runs of `pocketderm study leakage`, under the paper's protocol or by lesion.
    """
    results = pd.read_csv(RESULTS_PATH) if RESULTS_PATH.exists() else None
    for history in map(read_history, runs):
        if results is not None:
            results = results[(results[RUN_KEY] != history[RUN_KEY].iloc[0]).any(axis=1)]
        results = pd.concat([results, history])
    results.to_csv(RESULTS_PATH, index=False)
    PLOT_PATH.write_bytes(render_figure(plot_histories(results), "png"))


if __name__ == "__main__":
    tyro.cli(run_benchmark)
