"""Training with KERAS_BACKEND=jax, whose runs are interchangeable with TensorFlow's."""

import os
import re
from importlib.util import find_spec

import keras
import numpy as np
import pandas as pd
import pytest

import pocketderm
from tests.helpers import TINY, run_python

OPTIONS = TINY | {"epochs": 4, "image_size": 16, "settings.widths": (16,), "learning_rate": 0.005}
OPTIONS |= {"pruning.sparsity": 0.5, "augment.mixup": 0.4}
SCRIPT = """
import contextlib, os, sys
import jax, keras, pocketderm

class Interruption(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs):
        assert self.model.get_weights()

    def on_epoch_end(self, epoch, logs):
        print(epoch)
        raise KeyboardInterrupt

for os.environ["POCKETDERM_PIPELINE"] in ("host", "device"):
    with contextlib.suppress(KeyboardInterrupt):
        pocketderm.train("apnet.tuned", *sys.argv[1:], callbacks=[Interruption()], **{options})
print(keras.backend.backend(), jax.device_count(), "tensorflow" in sys.modules)
"""


def interrupt_after_first_epoch(epoch, logs):
    raise KeyboardInterrupt


@pytest.mark.skipif(not find_spec("jax"), reason="JAX is not installed")
def test_run_resumes_on_two_jax_devices_in_both_pipelines_and_then_on_tensorflow(lesions, tmp_path):
    # Both runs start on TensorFlow, because the backends' random initial weights differ.
    options = OPTIONS | {"folded_norm": False}  # Batch statistics depend on the device count.
    arguments = "apnet.tuned", lesions, tmp_path / "run"
    interruption = keras.callbacks.LambdaCallback(on_epoch_end=interrupt_after_first_epoch)
    with pytest.raises(KeyboardInterrupt):
        pocketderm.train(*arguments, callbacks=[interruption], **options)
    environment = {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    script = SCRIPT.format(options=options)
    result = run_python("-c", script, *arguments[1:], env=os.environ | environment)
    assert result.stdout.split() == ["1", "2", "jax", "2", "False"], result.stderr

    actual = pocketderm.train(*arguments, **options)
    expected = pocketderm.train("apnet.tuned", lesions, tmp_path / "expected", **options)
    losses = (
        pd.read_csv(run.path / "history.csv")[["loss", "val_loss"]] for run in (actual, expected)
    )
    np.testing.assert_allclose(*losses, atol=1e-4)


SINGLE_DEVICE_OPTIONS = TINY | {"image_size": 8, "settings.widths": (4,)}
SINGLE_DEVICE_OPTIONS |= {"balance": "none", "batch_size": 9}
SINGLE_DEVICE_SCRIPT = """
import logging, os, sys
import jax, keras, pocketderm, pocketderm.training.run
from apnet_tf import APNet

pocketderm.training.run.finalize_run = lambda run, _: run
logging.getLogger("jax").addHandler(logging.StreamHandler(sys.stdout))
data, directory = sys.argv[1:]
pocketderm.train("apnet", data, f"{{directory}}/host", **{options})
os.environ["POCKETDERM_PIPELINE"] = "device"
jax.clear_caches()
jax.config.update("jax_log_compiles", True)
pocketderm.train("apnet", data, f"{{directory}}/device", **{options})
print(APNet().get_layer("block2_conv1").kernel.numpy().std())
"""


@pytest.mark.skipif(not find_spec("jax"), reason="JAX is not installed")
def test_each_step_compiles_once_on_one_jax_device_and_equals_that_on_the_host(lesions, tmp_path):
    options = SINGLE_DEVICE_OPTIONS | {
        "optimizer": "sgd",
        "learning_rate": 0.05,
        "weight_decay": 0.01,
    }
    environment = os.environ | {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"}
    script = SINGLE_DEVICE_SCRIPT.format(options=options)
    result = run_python("-c", script, lesions, tmp_path, env=environment)
    assert result.returncode == 0, result.stderr
    names = re.findall(r"^Compiling jit\((\w+)\)", result.stdout, re.MULTILINE)
    steps = ("multi_step_scan", "train_step", "run_stateless")
    assert [names.count(name) for name in steps] == [1, 1, 1]
    assert not {"_truncated_normal", "_uniform"} & set(names)
    he_deviation = (2 / (3 * 3 * 32)) ** 0.5
    assert float(result.stdout.split()[-1]) == pytest.approx(he_deviation, rel=0.05)
    losses = (
        pd.read_csv(tmp_path / name / "history.csv")[["loss", "val_loss"]]
        for name in ("host", "device")
    )
    np.testing.assert_allclose(*losses, atol=2e-4)


MEMORY_LIMIT_SCRIPT = """
import sys
import numpy as np, pocketderm
from common.training import device_training as module

module._AugmentingModel.fit = lambda *args, **kwargs: sys.exit()
module._prepare_discarded_step = lambda *_: print("copied") or int
cache = np.zeros((48, 8, 8, 3), np.uint8)
module._load_cache = lambda *_: cache
module.get_device_memory = lambda: 4 * {cache_count} * cache.nbytes
pocketderm.train("apnet", *sys.argv[1:], **{options})
"""


@pytest.mark.skipif(not find_spec("jax"), reason="JAX is not installed")
@pytest.mark.parametrize(("cache_count", "is_copied"), [(1.9, False), (2, True)])
def test_state_is_copied_only_if_two_caches_fit(lesions, tmp_path, cache_count, is_copied):
    environment = os.environ | {"KERAS_BACKEND": "jax", "POCKETDERM_PIPELINE": "device"}
    script = MEMORY_LIMIT_SCRIPT.format(options=SINGLE_DEVICE_OPTIONS, cache_count=cache_count)
    result = run_python("-c", script, lesions, tmp_path, env=environment)
    assert result.returncode == 0, result.stderr
    assert ("copied" in result.stdout) == is_copied
