import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter

import pocketderm
from benchmarks.non_lesions import generate_checkerboard, generate_document, generate_uniform_noise
from common.config.preprocessing import PreprocessingConfig
from pocketderm.inference.abstention import compute_outlier_margin
from pocketderm.inference.abstention_fitting import (
    MIN_THRESHOLD,
    select_outlier_preprocessing,
    select_threshold,
)


def test_trained_run_abstains_on_non_lesions_but_not_on_new_lesions(run, other_lesions):
    rng = np.random.default_rng(0)
    generators = [generate_checkerboard, generate_document, generate_uniform_noise] * 10
    results = pocketderm.Predictor(run).stream([generate(rng) for generate in generators])
    assert np.mean([result.prediction == "unknown" for result in results]) >= 0.9
    assert pocketderm.evaluate(run, other_lesions)["abstention_rate"] <= 0.1  # Of 50 images.


def test_outliers_skip_denoising_only_for_small_inputs():
    config = PreprocessingConfig(("opening", "nlmd", "clahe", "bilateral"))
    assert select_outlier_preprocessing(config, 32).steps == ("opening", "clahe")
    assert select_outlier_preprocessing(config, 64).steps == config.steps


def test_evaluate_reports_the_rate_that_predict_has(run, lesions):
    abstained_count, total_count = run.info.abstention.validation_counts
    assert pocketderm.evaluate(run, part="val")["abstention_rate"] == abstained_count / total_count
    stored, recomputed = pocketderm.evaluate(run), pocketderm.evaluate(run, lesions)
    assert stored["abstention_rate"] == recomputed["abstention_rate"]


@pytest.mark.parametrize(
    "degrade",
    [
        lambda image: ImageEnhance.Brightness(image).enhance(0.2),
        lambda image: ImageEnhance.Contrast(image).enhance(0.02),
        lambda image: image.filter(ImageFilter.GaussianBlur(5)),
    ],
    ids=["dark", "flat", "blurred"],
)
def test_degraded_image_is_an_outlier_whatever_its_features(degrade, run, lesions):
    image = Image.open(lesions / "images/synthetic0_0001a.jpg").resize((24, 24))
    abstention = run.info.abstention
    features = -np.sign([abstention.weights[14:]]) * 100 / np.abs(abstention.weights[14:]).sum()
    assert compute_outlier_margin(np.asarray(image), features, abstention) < 0
    assert compute_outlier_margin(np.asarray(degrade(image)), features, abstention) > 0


def test_threshold_holds_for_a_small_source_with_higher_scores():
    rng = np.random.default_rng(0)
    scores = np.concatenate([rng.normal(-4, 1, 5000), rng.normal(0, 1, 300)])
    threshold = select_threshold(scores, np.repeat(["large", "small"], [5000, 300]))
    assert 0.001 < (rng.normal(0, 1, 100_000) > threshold).mean() < 0.02


def test_threshold_is_conservative_for_few_images_and_equals_no_score():
    assert select_threshold(np.array([-8.0, -6.0]), np.zeros(2)) == 0
    assert select_threshold(np.array([1.2345]), np.zeros(1)) == 1.3
    assert select_threshold(np.linspace(-20, -10, 500), np.zeros(500)) == MIN_THRESHOLD
