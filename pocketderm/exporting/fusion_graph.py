"""An export's second graph, which updates the image graph's probabilities with metadata.

It takes `probabilities` and `metadata`, and returns `fused_probabilities` and the decisions that
depend on them. It is float32 unless the export is integer-only. This imports TensorFlow.
"""

import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from common.backend import suppress_output
from common.metadata.encoding import MetadataEncoding, MetadataRow
from common.metadata.fusion import MIN_PROBABILITY, compute_fused_logits
from pocketderm.exporting.decision_graph import compute_class_decisions
from pocketderm.exporting.int16_operators import PROBABILITY_SCALE
from pocketderm.exporting.integer_fusion import build_integer_fusion, quantize_fusion_inputs
from pocketderm.exporting.verification import MAX_DIFFERENCE, VerificationError
from pocketderm.io.files import open_atomically, write_atomically
from pocketderm.storage.formats import ExportFormat, Precision
from pocketderm.storage.model_directory import ModelDirectory
from pocketderm.storage.model_info import ModelInfo

FUSION_TEST_VECTORS_FILE = "fusion_test_vectors.npz"
MAX_INT16_DIFFERENCE = 0.02
_TEST_ROW_COUNT = 16
type FusionRunner = Callable[..., dict[str, Any]]


def build_fusion_function(info: ModelInfo) -> Any:
    """Return the graph of a model with metadata inputs, as a `tf.function`."""
    assert info.metadata
    weights = info.metadata.get_weights()

    def fuse_metadata(probabilities: tf.Tensor, metadata: tf.Tensor) -> dict[str, tf.Tensor]:
        log_probabilities = tf.math.log(tf.maximum(probabilities, MIN_PROBABILITY))
        fused = tf.nn.softmax(compute_fused_logits(log_probabilities, metadata, *weights))
        return {"fused_probabilities": fused} | compute_class_decisions(fused, info)

    widths = {"probabilities": len(info.classes), "metadata": info.metadata.encoding.width}
    specs = [tf.TensorSpec((None, width), tf.float32, name) for name, width in widths.items()]
    return tf.function(fuse_metadata, input_signature=specs, autograph=False)


def write_fusion_graph(
    export: ModelDirectory, format: ExportFormat, precision: Precision = "float32"
) -> float:
    """Write the graph and its test vectors, and return its largest difference from `Predictor`.

    Raises:
        VerificationError: If that exceeds its limit, or a decision differs.
    """
    info, fusion = export.info, export.info.metadata
    assert fusion
    rng = np.random.default_rng(0)
    rows = _generate_rows(fusion.encoding, rng)
    probabilities = rng.dirichlet(np.ones(len(info.classes)), len(rows)).astype(np.float32)
    inputs = {"probabilities": probabilities, "metadata": fusion.encoding.encode_rows(rows)}
    scale, limit = 1.0, MAX_DIFFERENCE["float32"]
    if precision == "int8_integer_io":
        scale, limit = PROBABILITY_SCALE, MAX_INT16_DIFFERENCE
        inputs = quantize_fusion_inputs(inputs)
        run_graph = _store_litert(build_integer_fusion(info), export)
    else:
        with suppress_output():
            run_graph = _WRITERS[format](build_fusion_function(info), export)
    actual = {name: np.asarray(values) for name, values in run_graph(**inputs).items()}
    expected = fusion.fuse_probabilities(inputs["probabilities"] * scale, rows)
    fused = actual["fused_probabilities"] * scale
    difference = float(np.abs(fused - expected).max())
    weighted = fused * export.calibration.decision_weights
    selected = weighted[np.arange(len(rows)), actual["class_index"]]
    is_best_class = np.isclose(selected, weighted.max(axis=1), rtol=limit, atol=0)
    if not (difference <= limit and is_best_class.all()):
        raise VerificationError(f"the metadata graph differs from pocketderm by {difference:.3g}")
    with open_atomically(export.path / FUSION_TEST_VECTORS_FILE) as file:
        np.savez_compressed(file, **inputs, **actual)  # type: ignore[arg-type]
    return difference


def _generate_rows(encoding: MetadataEncoding, rng: np.random.Generator) -> list[MetadataRow]:
    """From a row without any field to a complete one."""
    return [
        {
            field.name: rng.choice(field.categories or rng.normal(field.mean, field.std, 1))
            for field in encoding.fields
            if rng.random() < fraction
        }
        for fraction in np.linspace(0, 1, _TEST_ROW_COUNT)
    ]


def _write_litert(function: Any, export: ModelDirectory) -> FusionRunner:
    with tempfile.TemporaryDirectory() as directory:  # Only a SavedModel gives it a signature.
        tf.saved_model.save(tf.Module(), directory, signatures=function)
        content = tf.lite.TFLiteConverter.from_saved_model(directory).convert()
    return _store_litert(content, export)


def _store_litert(content: bytes, export: ModelDirectory) -> FusionRunner:
    write_atomically(export.path / "fusion.tflite", content)
    return Interpreter(model_content=content).get_signature_runner()


def _write_onnx(function: Any, export: ModelDirectory) -> FusionRunner:
    import onnxruntime
    import tf2onnx

    from pocketderm.exporting.converters import ONNX_OPSET

    model, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=ONNX_OPSET)
    content = model.SerializeToString()
    write_atomically(export.path / "fusion.onnx", content)
    session = onnxruntime.InferenceSession(content)
    names = [output.name for output in session.get_outputs()]
    return lambda **inputs: dict(zip(names, session.run(names, inputs), strict=True))


def _write_savedmodel(function: Any, export: ModelDirectory) -> FusionRunner:
    directory = str(export.path / "fusion")
    tf.saved_model.save(tf.Module(), directory, signatures=function)
    return tf.saved_model.load(directory).signatures["serving_default"]


_WRITERS: dict[ExportFormat, Callable[[Any, ModelDirectory], FusionRunner]] = {
    "litert": _write_litert,
    "onnx": _write_onnx,
    "savedmodel": _write_savedmodel,
    "keras": lambda function, _: function,  # Its run.py builds the function from model.json.
}
