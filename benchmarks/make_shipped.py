"""Write models in the forms in which people ship them, quantised or halved, for latency.py.

usage: make_shipped.py OUT_DIR [NAME...]

Needs what make_zoo.py needs. No two runtimes round such models alike, so each case has a `norm`:
its outputs may be off by twice what onnxruntime's own optimisations, or a little noise in the
inputs, change in them. It is at least 2%, and 10% where activations are quantised.
"""

import logging
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from common import distance
from make_speed import SENTENCE, SPEED
from make_zoo import Arrays, Case, from_editor, main, minilm, noise
from onnxruntime import quantization as q
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

Maker = Callable[[], Case]


def shaken(feeds: Arrays, scale: float) -> Arrays:
    return {
        n: a + noise(*a.shape, scale=scale, seed=1) if a.dtype.kind == "f" else a
        for n, a in feeds.items()
    }


class Calibration(q.CalibrationDataReader):
    def __init__(self, feeds: Arrays) -> None:
        self.rest = iter([feeds, shaken(feeds, 0.1)])

    def get_next(self) -> Arrays | None:
        return next(self.rest, None)


def static(make: Maker, form: str = "QDQ", activations: str = "QUInt8", ops: str = "") -> Case:
    """As onnxruntime's guide has it: optimise, then quantise, with a scale for each channel."""
    model, feeds = make()
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 13)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, raw := f"{folder}/raw.onnx")
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = f"{folder}/ready.onnx", 3
        ort.InferenceSession(raw, options)
        q.quantize_static(
            options.optimized_model_filepath, out := f"{folder}/out.onnx", Calibration(feeds),
            quant_format=q.QuantFormat[form], activation_type=q.QuantType[activations],
            per_channel=True, op_types_to_quantize=ops.split(),
        )  # fmt: skip
        return onnx.load(out), feeds


def half(make: Maker) -> Case:
    from onnxruntime.transformers.onnx_model import OnnxModel

    model, feeds = make()
    editor = OnnxModel(model)
    editor.convert_float_to_float16(keep_io_types=True, use_symbolic_shape_infer=False)
    return from_editor(editor), feeds


def four_bit(make: Maker, accuracy_level: int | None = None) -> Case:
    model, feeds = make()
    quantiser = MatMulNBitsQuantizer(
        model, block_size=32, is_symmetric=True, accuracy_level=accuracy_level
    )
    quantiser.process()
    return from_editor(quantiser.model), feeds


def published(file: str) -> Case:
    return minilm(file)[0], SENTENCE


SHIPPED: dict[str, Maker] = {
    "resnet50_qdq": partial(static, SPEED["resnet50"]),
    "resnet50_qoperator": partial(static, SPEED["resnet50"], "QOperator"),
    "ocr_det_qdq_signed": partial(static, SPEED["ocr_det"], activations="QInt8"),
    "ocr_rec_qdq": partial(static, SPEED["ocr_rec"], ops="Conv MatMul"),
    "minilm_qdq": partial(static, SPEED["minilm"], ops="MatMul"),
    "minilm_dynamic_int8": partial(published, "model_quantized.onnx"),
    "minilm_q4": partial(four_bit, SPEED["minilm"]),
    "minilm_q4_level4": partial(four_bit, SPEED["minilm"], 4),
    "minilm_fp16": partial(half, SPEED["minilm"]),
    "resnet50_fp16": partial(half, SPEED["resnet50"]),
}


def add_tolerance(case: Path) -> None:
    data = dict(np.load(case))
    feeds = {key[3:]: array for key, array in data.items() if key.startswith("in:")}
    run = partial(ort.InferenceSession(model := case.with_suffix(".onnx")).run, None)
    wants = [array for key, array in data.items() if key.startswith("out:")]
    least = (
        0.1
        if any("QuantizeLinear" in node.op_type for node in onnx.load(model).graph.node)
        else 0.02
    )
    pairs = zip(run(feeds) + run(shaken(feeds, 1e-4)), wants * 2, strict=True)
    norm = max(least, *(2 * distance(got, want) for got, want in pairs))
    print(case.stem, f"may be off by {norm:.2f}", sep="\t")
    np.savez(case, **data | {"norm": norm})


def write_all(models: dict[str, Maker]) -> None:
    logging.disable(logging.WARNING)
    ort.set_default_logger_severity(3)
    main(models)
    for case in Path(sys.argv[1]).glob("*.npz"):
        add_tolerance(case)


if __name__ == "__main__":
    write_all(SHIPPED)
