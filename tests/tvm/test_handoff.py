"""`to_relay` and `to_relax`, inside each TVM's own Python."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import parse

from onnx_rewrite import BlockedError, TVMError, rewrite

pytestmark = pytest.mark.xdist_group("handoff")  # one worker, so that the script runs once

# One process for all that needs TVM, which is slow to start.
SCRIPT = """
import json, sys, tracemalloc, warnings
import numpy as np, tvm
from onnx_rewrite import RewriteError, rewrite
from onnx_rewrite.backends import handoff
from onnx_rewrite.tvm_side import compat
from onnx_rewrite.verify.examples import parse

path, importer = sys.argv[1:]
is_relay, seen = importer == "relay", {}

def hand(result, to=importer, **options):
    made = getattr(result, f"to_{to}")(**options)
    return made[0] if to == "relay" else made

def answer(mod):
    x = np.ones((2, 256), "float32")
    if is_relay:
        with tvm.transform.PassContext(opt_level=3):
            executor = tvm.relay.create_executor("graph", mod, tvm.cpu(), compat.host_target())
            return executor.evaluate()(x)
    machine = tvm.relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())
    return machine["main"](tvm.runtime.tensor(x))

def refusal(*args, **options):
    try:
        hand(*args, **options)
    except RewriteError as error:
        return f"{type(error).__name__}: {error}"

result = rewrite(path, {"input.1": (2, 256)})
hand(result)
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    whole = hand(result)
    handoff.STREAMED_BYTES = 0
    tracemalloc.start()
    streamed = hand(result)
    seen["peak"] = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
seen["warnings"] = [str(w.message) for w in caught if w.category is UserWarning]
seen["answers"] = [answer(mod).numpy().tolist() for mod in (whole, streamed)]
seen["trace"] = json.loads(str(streamed.attrs["onnx_rewrite.trace"]))
seen["names"] = json.loads(str(whole.attrs["onnx_rewrite.input_names"]))
apart = {"freeze_params": False} if is_relay else {"keep_params_in_input": True}
seen["parameters"] = len(hand(result, **apart)["main"].params)
seen["keeps_model"] = "model" in vars(result)
seen["other"] = refusal(result, "relax" if is_relay else "relay")
seen["option"] = refusal(result, opst=13)
seen["shape"] = refusal(result, **{"shape" if is_relay else "shape_dict": {"input1": (2, 256)}})
seen["forced"] = refusal(rewrite(parse("(float[2] x) => (y) { y = acme.Relu(x) }")), force=True)
seen["failed"] = refusal(rewrite(parse("(float[2] x) => (y) { y = acme.Odd(x) }")), force=True)
tvm.__version__ = "0.99.0"
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    hand(result)
seen["unknown release"] = " ".join(str(w.message) for w in caught)
print(json.dumps(seen))
"""
LAYERS = 16


@pytest.fixture(scope="module", params=["relax", "relay"])
def seen(request, tmp_path_factory):
    tvm, path = request.getfixturevalue(request.param), tmp_path_factory.mktemp("m") / "m.onnx"
    body = " ".join(f"h{i + 1} = MatMul(h{i}, w{i})" for i in range(LAYERS))
    model = parse(f"(float[n,256] h0) => (float[n,256] h{LAYERS}) {{ {body} }}")
    model.graph.input[0].name = model.graph.node[0].input[0] = "input.1"
    rng, want = np.random.default_rng(0), np.ones((2, 256), np.float32)
    for i in range(LAYERS):
        weight = rng.normal(0, 1 / 16, (256, 256)).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, f"w{i}"))
        want = want @ weight
    onnx.save(model, path)
    line = [tvm.python, "-c", SCRIPT, path, tvm.importer]
    env = os.environ | {"TOPHUB_LOCATION": "NONE"}  # or Relay would try to download logs
    done = subprocess.run(line, capture_output=True, text=True, check=False, env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) | {"importer": tvm.importer, "want": want}


def test_the_module_builds_and_is_right_whether_or_not_weights_are_streamed(seen):
    np.testing.assert_allclose(seen["answers"], [seen["want"]] * 2, rtol=1e-3, atol=1e-4)


def test_no_copy_of_the_weights_is_made_or_kept(seen):
    assert seen["peak"] < LAYERS * 256 * 256 * 4 / 2
    assert not seen["keeps_model"]


def test_the_trace_is_attached(seen):
    assert seen["trace"]["version"] == 1
    assert seen["trace"]["steps"][0]["rule"] == "pin-dims"


def test_the_user_is_told_of_renamed_inputs_and_of_nothing_else(seen):
    is_relax = seen["importer"] == "relax"
    assert seen["names"] == {"input.1": "input_1" if is_relax else "input.1"}
    assert ["'input.1' is 'input_1'" in w for w in seen["warnings"]] == [True, True] * is_relax


def test_tvms_options_pass_through_and_mistakes_in_them_are_named(seen):
    assert seen["parameters"] == 1 + LAYERS
    assert "UsageError" in seen["option"] and "did you mean 'opset'" in seen["option"]
    assert "UsageError" in seen["shape"] and "did you mean 'input.1'" in seen["shape"]


def test_the_wrong_tvm_says_how_to_get_the_right_one(seen):
    assert seen["other"].startswith("TVMError")
    assert ("v0.19.0" if seen["importer"] == "relax" else "apache-tvm") in seen["other"]


def test_a_release_that_no_target_describes_gets_a_warning(seen):
    assert "no target describes" in seen["unknown release"]
    assert "onnx-rewrite probe" in seen["unknown release"]


def test_force_leaves_it_to_the_importer(seen):
    assert seen["forced"] is None
    assert seen["failed"].startswith("TVMError") and "Odd" in seen["failed"]


@pytest.mark.parametrize("target", ["tvm", "onnx"])
@pytest.mark.parametrize("importer", ["relay", "relax"])
def test_blockers_stop_it_even_if_the_rewrite_was_for_another_target(importer, target):
    result = rewrite(parse("(float[2] x) => (y) { y = acme.Relu(x) }"), target=target)
    with pytest.raises(BlockedError, match=r"force=True[\s\S]*acme\.Relu") as caught:
        getattr(result, f"to_{importer}")()
    assert [importer in blocker.importers for blocker in caught.value.blockers] == [True]


def test_only_its_own_blockers_stop_it_and_no_tvm_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm", None)
    result = rewrite(parse('(float["a - 1"] x) => (y) { y = Relu(x) }'), skip="name-dims")
    assert [blocker.importers for blocker in result.blockers] == [("relax",)]
    with pytest.raises(TVMError, match=r"cannot be imported.*v0\.19\.0"):
        result.to_relay()
    with pytest.raises(TVMError, match="pip install 'apache-tvm"):
        result.to_relax(force=True)
