"""Fitting the out-of-distribution score and its threshold.

The score is a logistic regression on a few image statistics and the network's features, which
separates training images from generated outliers (outlier exposure). The network does not change.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from common.config.preprocessing import PreprocessingConfig
from common.config.recipe import Recipe
from common.preprocessing.pipeline import preprocess_image
from pocketderm.datasets.image_cache import ImageCache
from pocketderm.datasets.subsampling import select_balanced_rows
from pocketderm.inference.abstention import build_score_inputs, measure_image_statistics
from pocketderm.inference.outlier_images import generate_outlier, perturb_inlier
from pocketderm.inference.runners import Runner
from pocketderm.io.parallel import map_in_threads
from pocketderm.storage.model_info import Abstention

MAX_TRAINING_IMAGE_COUNT = 800
PERTURBED_RATIO, OUTLIER_RATIO = 0.4, 1.25
"""Generated examples per training image. More perturbed ones favor answering other clinics."""
MIN_OUTLIER_COUNT = 200
STATISTIC_COUNT = 7
REGULARIZATION = 0.1
TARGET_ABSTENTION_RATE = 0.008
MIN_TAIL_SAMPLE_COUNT = 100
MIN_THRESHOLD = -3.0
"""A logit. Where validation images score far lower, the gap is left to other clinics' images."""
MIN_BRIGHTNESS_FACTOR, MIN_SPREAD_FACTORS = 0.4, (0.45, 0.65)
"""The limits of brightness, and of contrast and sharpness, relative to the first percentile."""
DENOISING_STEPS, MAX_SIZE_WITHOUT_DENOISING = ("nlmd", "bilateral"), 32


def select_training_sample(training: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the training subset that `fit_abstention` uses."""
    return select_balanced_rows(training, ["source", "label"], MAX_TRAINING_IMAGE_COUNT)


def select_outlier_preprocessing(
    config: PreprocessingConfig, image_size: int
) -> PreprocessingConfig:
    """Return cheaper filters for generated outliers. Resizing to a small input denoises anyway."""
    skipped = DENOISING_STEPS if image_size <= MAX_SIZE_WITHOUT_DENOISING else ()
    steps = tuple(step for step in config.steps if step not in skipped)
    return replace(config, steps=steps, fast=True)


@threadpool_limits.wrap(1, "blas")  # Its matrices are so small that BLAS threads only spin.
def fit_abstention(
    runner: Runner, training: pd.DataFrame, validation: pd.DataFrame, recipe: Recipe
) -> tuple[Abstention, np.ndarray]:
    """Fit the score on training images, and select its threshold on validation images.

    Args:
        runner: The model. It must return features.
        training: The manifest rows of the training subset, of which a sample is used.
        validation: The manifest rows of the validation subset.
        recipe: The model's recipe.

    Returns:
        The parameters, and whether each validation image is out of distribution.
    """
    image_size = recipe.image_size
    training = select_training_sample(training)
    caches = [ImageCache(table, image_size, recipe.preprocess) for table in (training, validation)]
    training_images, validation_images = (cache.get_images(range(len(cache))) for cache in caches)
    outlier_preprocessing = select_outlier_preprocessing(recipe.preprocess, image_size)

    def generate_example(index: int, is_outlier: bool) -> np.ndarray:
        rng = np.random.default_rng([index, is_outlier])
        inlier = training_images[index % len(training_images)]
        if not is_outlier:
            return perturb_inlier(inlier, rng)
        outlier = generate_outlier(max(96, image_size), inlier, rng)
        return preprocess_image(outlier, image_size, outlier_preprocessing)

    statistics = np.array(list(map(measure_image_statistics, training_images + validation_images)))
    means = _round_significant(statistics[: len(training)].mean(axis=0), 3)

    def compute_inputs(get_image: Callable[[int], np.ndarray], count: int) -> list[np.ndarray]:
        def compute_row(index: int) -> np.ndarray:
            image = get_image(index)
            features = runner(image[None]).features[0]
            return build_score_inputs(measure_image_statistics(image) - means, features)

        return list(map_in_threads(compute_row, range(count), 8))

    outlier_count = max(MIN_OUTLIER_COUNT, int(OUTLIER_RATIO * len(training)))
    perturbed_count = int(PERTURBED_RATIO * len(training))
    weights, bias = _fit_linear_score(
        compute_inputs(training_images.__getitem__, len(training))
        + compute_inputs(partial(generate_example, is_outlier=False), perturbed_count),
        compute_inputs(partial(generate_example, is_outlier=True), outlier_count),
    )
    scores = np.dot(compute_inputs(validation_images.__getitem__, len(validation)), weights) + bias
    threshold = select_threshold(scores, validation["source"].to_numpy())
    qualities = statistics[:, ::3]
    limits = _select_quality_limits(qualities)
    is_outlier = (scores > threshold) | (qualities[len(training) :] < limits).any(axis=1)
    counts = int(is_outlier.sum()), len(is_outlier)
    return Abstention(threshold, limits, counts, means, bias, weights), is_outlier


def select_threshold(scores: np.ndarray, sources: np.ndarray) -> float:
    """Return the score that about TARGET_ABSTENTION_RATE of each source's images exceed.

    It is extrapolated from the highest tenth of the scores with an exponential tail, and rounded
    up, so that it is no single image's score.

    Args:
        scores: The validation images' outlier scores, of shape (N,).
        sources: Each image's dataset name, of shape (N,).
    """
    thresholds = [MIN_THRESHOLD]
    for source in np.unique(sources):
        source_scores = scores[sources == source]
        tail_start = np.quantile(source_scores, 0.9)
        mean_excess = source_scores[source_scores >= tail_start].mean() - tail_start
        thresholds.append(tail_start + mean_excess * np.log(0.1 / TARGET_ABSTENTION_RATE))
        if len(source_scores) < MIN_TAIL_SAMPLE_COUNT:
            thresholds.append(0.0)  # The regression's own decision boundary.
    return math.ceil(10 * max(thresholds)) / 10


def _select_quality_limits(qualities: np.ndarray) -> tuple[float, ...]:
    brightness, *log_spreads = np.quantile(qualities, 0.01, axis=0)
    limits = [MIN_BRIGHTNESS_FACTOR * brightness, *(log_spreads + np.log(MIN_SPREAD_FACTORS))]
    return _round_significant(limits, 2)


def _fit_linear_score(
    inliers: list[np.ndarray], outliers: list[np.ndarray]
) -> tuple[tuple[float, ...], float]:
    inputs = np.array(inliers + outliers)
    mean, deviations = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
    *statistic_groups, features = np.split(deviations, [STATISTIC_COUNT, 2 * STATISTIC_COUNT])
    groups = [*statistic_groups, features + 0.1 * features.mean()]  # Some features barely vary.
    # Each group has a total variance near 1, whatever the number of features.
    scale = np.concatenate([group * np.sqrt(len(group)) for group in groups])
    regression = LogisticRegression(alpha=REGULARIZATION, max_iter=1000, tol=1e-6)
    regression.fit((inputs - mean) / scale, np.arange(len(inputs)) >= len(inliers))
    weights = _round_significant(regression.coef_[0] / scale, 4)
    return weights, round(float(regression.intercept_[0] - mean @ weights), 4)


def _round_significant(values: Iterable[float], digit_count: int) -> tuple[float, ...]:
    return tuple(float(f"{value:.{digit_count}g}") for value in values)
