"""`compile` checks a quantised library kernel by kernel, and says what makes a library slow."""

import numpy as np
import onnx
import pytest
from quantised_models import Layers
from support import command

from onnx_rewrite import rewrite
from onnx_rewrite.compile import profile
from onnx_rewrite.compile.outputs import Compiled, Kernel


def deep_model(dtype, error=0.0):
    """So many layers that one tipped step spreads over the output. The fourth may be scaled."""
    layers, size = Layers(0), 96
    grid = np.float32(0.0231), np.array(128 if dtype == "uint8" else 0, dtype)

    def rounded(x):
        return layers.op("DequantizeLinear", layers.op("QuantizeLinear", x, *grid), *grid)

    x = rounded(layers.input(layers.rng.standard_normal([256, size], "float32")))
    for number in range(12):
        scales = layers.rng.uniform(0.0009, 0.0013, size).astype("float32")
        scales[7] *= 1 + error * (number == 3)
        w = layers.op("DequantizeLinear", layers.bytes("int8", size, size), scales)
        x = rounded(layers.op("MatMul", x, w))
        layers.nodes[-3].name = f"layer{number}"
    layers.output(x)
    return onnx.shape_inference.infer_shapes(layers.model())


def compiled(relax, folder, model, *flags):
    onnx.save(model, folder / "m.onnx")
    return command(
        "compile", folder / "m.onnx", "-o", folder / "m.so", "--tvm-python", relax.python, *flags
    )


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_sound_library_is_verified_though_its_outputs_differ(relax, tmp_path, dtype):
    done = compiled(relax, tmp_path, deep_model(dtype))
    said = " ".join((done.stdout + done.stderr).split())
    assert done.returncode == 0
    assert "values differ" in said and "each kernel agrees" in said


def test_a_kernel_that_is_slightly_wrong_is_named_and_nothing_is_written(relax, tmp_path):
    """The linker hands over a library in which one column of one layer is 5% off."""
    rewrite(deep_model("int8", 0.05), target="relax").compile(
        tmp_path / "off.so", tvm_python=relax.python
    )
    swap = f'while [ "$1" != -o ]; do shift; done; cp {tmp_path}/off.so "$2"'
    (linker := tmp_path / "linker").write_text(
        f'#!/bin/sh\ncase "$*" in *session.c*) exec g++ "$@";; esac\n{swap}\n'
    )
    linker.chmod(0o755)
    done = compiled(relax, tmp_path, deep_model("int8"), "--cc", linker)
    assert done.returncode == 3
    assert "the kernel of MatMul 'layer3'" in " ".join(done.stderr.split())
    assert not (tmp_path / "m.so").exists()


def test_the_nodes_that_make_a_library_slow_are_named():
    def lag(ours, peer):
        latency = {"untuned": ours, "onnxruntime": peer}
        return profile.lag(Compiled([], "relax", "0.27", "llvm", latency=latency))

    assert (lag(0.014, 0.01), lag(3e-5, 1e-5), lag(0.04, 0.01)) == (None, None, 4)
    shares = {"TopK 'a'": 0.5, "Einsum 'b'": 0.3, "Conv 'c'": 0.2}
    slowest = [Kernel("k", share, share, 1, (node,)) for node, share in shares.items()]
    words = profile.cause_of(4, slowest)
    assert "4.0 times" in words and "50% goes to TopK 'a'; 30% goes to Einsum 'b'" in words
    assert "Conv" not in words
