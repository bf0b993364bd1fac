"""Models whose right answer is not sharp."""

import numpy as np
from onnx import numpy_helper
from support import parse

SPEECH = """opset 13 (float[1,1,frames] pitch) => (float[1,1,samples] y)
    <int64 time = {2}, float turns = {90000}, float[3] scales = {1, 1, 30}> {
    sum = CumSum(pitch, time)
    phase = Mul(sum, turns)
    fine = Resize<mode = "linear">(phase, , scales)
    y = Sin(fine)
}"""
_PACKED = ", ".join(map(str, np.random.default_rng(0).integers(0, 256, 64)))
FOUR_BITS = f"""opset 13 (float[2,32] x) => (float[2,4] y)
    <uint8[4,1,16] w = {{{_PACKED}}}, float[4] scales = {{0.1, 0.2, 0.05, 0.3}}> {{
    y = com.microsoft.MatMulNBits<K = 32, N = 4, bits = 4, block_size = 32, accuracy_level = 4>(
        x, w, scales)
}}"""


def quantised_layers(count=4, gain=1.0):
    """As onnxruntime's dynamic quantiser writes them. Each Tanh's operand is scaled by `gain`."""
    layers = " ".join(
        f"""q{i}, s{i}, z{i} = DynamicQuantizeLinear(h{i}) p{i} = MatMulInteger(q{i}, w, z{i})
        f{i} = Cast<to = 1>(p{i}) m{i} = Mul(s{i}, k) g{i} = Mul(f{i}, m{i})
        h{i + 1} = Tanh(g{i})"""
        for i in range(count)
    )
    head = f"(float[512,128] h0) => (float[512,128] h{count}) <float k = {{{0.0041 * gain:.12f}}}>"
    model = parse(f"{head} {{ {layers} }}")
    weight = np.random.default_rng(0).integers(-63, 64, (128, 128), np.int8)
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    return model
