"""InferenceSession on each of TVM's executors, and its cache."""

import copy
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from support import command, parse, saved

from onnx_rewrite import BlockedError, InferenceSession, ModelError, TVMError, UsageError, rewrite
from onnx_rewrite.runtime import session as runtime_session

SERVE = """
import sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from onnx_rewrite import InferenceSession

session, data = InferenceSession(sys.argv[1], threads=2), dict(np.load(sys.argv[2]))
want = data.pop("y")
with ThreadPoolExecutor(3) as pool:
    for got, is_long in pool.map(lambda _: session.run(None, data), range(30)):
        np.testing.assert_allclose(got, want, 1e-4, 1e-5)
        assert is_long.dtype == bool and (is_long == data["keep"]).all()
assert not {"onnx", "tvm", "onnxruntime"} & set(sys.modules)
assert not any(name in open("/proc/self/maps").read() for name in ("libtvm.so", "tvm_compiler"))
"""
DECODER = """(float[b,s,2] x, float[b,p,2] past, float[?,2] total) => (y, joined, sums)
  <int64[1] one = {1}> {
  joined = Concat<axis = 1>(past, x) y = ReduceSum<keepdims = 0>(joined, one)
  new = ReduceSum<keepdims = 0>(x, one) sums = Add(total, new) }"""


LARGE = """(float[n,1] x, float[1,1024] z) => (y, again, once, same) <int64[1] flat = {-1}> {
  y = MatMul(x, z) again = Reshape(y, flat) once = Add(x, z) same = Identity(x) }"""


def embedder(seed=0):
    model = parse("""(int64[n,s] ids, bool[2] keep) => (float[n,"tokens",128] y, bool[2] kept) {
      e = Gather(table, ids) y = MatMul(e, w) dropped = Not(keep) kept = Not(dropped) }""")
    random = np.random.default_rng(seed)
    for name, shape in {"table": (100, 64), "w": (64, 128)}.items():
        weight = random.normal(0, 0.3, shape).astype("float32")
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    onnx.helper.set_model_props(model, {"character": "a\nß\U0001f600"})
    model.producer_name, model.model_version = "exporter", 3
    return model


def request(length=5, batch=2):
    ids = np.random.default_rng(length).integers(0, 100, (batch, length))
    return {"ids": ids, "keep": np.array([True, False])}


def peer_of(model):
    return onnxruntime.InferenceSession(model.SerializeToString())


def assert_right(session, feeds, model=None):
    want = peer_of(model or embedder()).run(["y"], feeds)
    np.testing.assert_allclose(session.run(["y"], feeds), want, 1e-4, 1e-5)


def assert_served(python, library):
    np.savez(
        data := library.with_suffix(".npz"),
        **request(),
        y=peer_of(embedder()).run(["y"], request())[0],
    )
    done = subprocess.run([python, "-c", SERVE, library, data], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/onnx-rewrite"


@pytest.fixture(scope="module")
def library(relax, tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "m.so"
    rewrite(embedder(), external_data="always").compile(path, tvm_python=relax.python)
    return path


@pytest.fixture(scope="module")
def session(library):
    return InferenceSession(library, threads=2)


@pytest.fixture
def own(library, tmp_path):
    """A copy to damage."""
    return Path(shutil.copytree(library.parent, tmp_path / "own"), library.name)


def test_relax_is_served_by_threads_without_the_compiler(relax, library):
    assert_served(relax.python, library)


@pytest.mark.parametrize("dims", [{}, {"n": 2, "s": 5}], ids=["vm", "graph"])
def test_relay_is_served_by_threads_without_the_compiler(relay, library, tmp_path, dims):
    result = rewrite(embedder(), dims=dims, external_data="always")
    assert result.compile(tmp_path / "m.so", tvm_python=relay.python).verified
    assert_served(relay.python, tmp_path / "m.so")
    script = """import sys, onnx_rewrite
onnx_rewrite.InferenceSession(sys.argv[1])
try:
    onnx_rewrite.InferenceSession(sys.argv[2], tvm_python=sys.argv[3])
finally:
    import tvm"""
    line = [relay.python, "-c", script, tmp_path / "m.so", library, sys.executable]
    said = subprocess.run(line, capture_output=True, text=True).stderr
    assert "has a TVM with Relay, and takes no other" in said and "import tvm before" in said


def test_it_describes_the_model_as_onnxruntime_does(session):
    peer = peer_of(embedder())
    for side in "get_inputs", "get_outputs":
        ours, theirs = ([(p.name, p.type) for p in getattr(s, side)()] for s in (session, peer))
        assert ours == theirs
    assert [port.shape for port in session.get_inputs()] == [p.shape for p in peer.get_inputs()]
    for name, value in vars(session.get_modelmeta()).items():
        assert value == getattr(peer.get_modelmeta(), name)
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_it_takes_what_onnxruntime_takes(session):
    feeds = request(7)
    assert_right(session, feeds | {"ids": feeds["ids"].tolist()})
    assert_right(session, feeds | {"ids": feeds["ids"][::-1, ::2]})
    assert_right(session, request(3, batch=0))
    kept, y = session.run(["kept", "y"], feeds)
    assert kept.tolist() == [True, False] and y.flags.owndata and y.flags.writeable
    assert len(session.run([], feeds)) == 2


@pytest.mark.parametrize(
    ("names", "change", "message"),
    [
        (None, {"ids": None}, "required inputs are missing: 'ids'"),
        (None, {"idz\x1b": [1]}, "no input 'idz '; it has 'ids', 'keep'"),
        (None, {"ids": np.ones((1, 2), "f")}, "'ids' has the dtype float32, but .* takes int64"),
        (None, {"ids": np.ones(2, "int64")}, r"'ids' has the shape \[2\], but .* \[n, s\]"),
        (None, {"keep": np.ones(3, bool)}, r"'keep' has the shape \[3\], but .* takes \[2\]"),
        (None, {"ids": [[1], [2, 3]]}, "'ids' is not an array"),
        (None, {"ids": "text"}, "'ids' has the dtype str"),
        (["z"], {}, "no output 'z'; it has 'y', 'kept'"),
        ("y", {}, r"a list, such as \['y'\]"),
    ],
)  # fmt: skip
def test_a_bad_request_is_refused_and_the_next_is_right(session, names, change, message):
    feeds = {name: given for name, given in (request() | change).items() if given is not None}
    with pytest.raises(ValueError, match=message) as raised:
        session.run(names, feeds)
    assert isinstance(raised.value, UsageError)
    assert_right(session, request())


def test_threads_get_their_own_answers(session):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda length: assert_right(session, request(length)), range(1, 80)))


def test_a_fork_goes_on_serving(relax, library):
    script = """
import os, signal, sys, numpy as np
from onnx_rewrite import InferenceSession
session = InferenceSession(sys.argv[1], threads=3)
feeds = {"ids": np.arange(900).reshape(9, 100) % 100, "keep": [True, True]}
want = session.run(None, feeds)[0]
if not os.fork():
    signal.alarm(30)
    is_right = (session.run(None, feeds)[0] == want).all()
    del session
    os._exit(0 if is_right else 1)
sys.exit(bool(os.wait()[1]))
"""
    subprocess.run([relax.python, "-c", script, library], check=True)


def test_memory_stays_flat_over_many_sizes(session):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    session.run(None, request(4000))
    before = resident()
    for length in range(3800, 4000):
        session.run(None, request(length))
    assert resident() - before < 60 << 20  # a buffer of each size would be 1,100 MiB


def test_a_library_of_an_earlier_release_opens(own, cache):
    """It had no runtime beside it, fewer keys, and weights at any offset."""
    manifest, weights = Path(f"{own}.json"), Path(f"{own}.weights.npz")
    about = json.loads(manifest.read_text())
    manifest.write_text(
        json.dumps({k: v for k, v in about.items() if k not in ("model", "runtime_sha256")})
    )
    np.savez(weights, *list(np.load(weights).values()))
    Path(f"{own}.runtime.so").unlink()
    session = InferenceSession(own)
    assert_right(session, request())
    assert session.get_modelmeta().custom_metadata_map == {} and len(list(cache.iterdir())) == 1


@pytest.mark.parametrize(
    ("ending", "message"),
    [("", "cut short"), (".json", "not a library's manifest"), (".weights.npz", "is damaged")],
)
def test_a_file_that_is_cut_short_or_missing_is_named(own, ending, message):
    path = Path(f"{own}{ending}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(TVMError, match=f"{path.name}.*{message}"):
        InferenceSession(own)
    path.unlink()
    with pytest.raises(TVMError, match=f"cannot read .*{path.name}: No such file"):
        InferenceSession(own)


def test_a_library_that_is_built_again_is_loaded_again(relax, own):
    first = InferenceSession(own)
    rewrite(embedder(1), external_data="always").compile(own, tvm_python=relax.python)
    assert_right(InferenceSession(own), request(), embedder(1))
    assert_right(first, request())


def test_bad_arguments(library, tmp_path):
    with pytest.raises(UsageError, match="compiled already, so it takes no dims"):
        InferenceSession(library, dims={"n": 1})
    with pytest.raises(UsageError, match="threads is a whole number"):
        InferenceSession(library, threads=-1)
    with pytest.raises(UsageError, match="did you mean 'dims'"):
        InferenceSession(embedder().SerializeToString(), dim={"n": 1})
    with pytest.raises(BlockedError, match=r"acme\.Odd") as raised:
        InferenceSession(parse("(float[2] x) => (y) { y = acme.Odd(x) }").SerializeToString())
    assert raised.value.blockers
    with pytest.raises(ModelError, match="there is no file"):
        InferenceSession(tmp_path / "none.onnx")
    with pytest.raises(TVMError, match="is not a bundle"):
        InferenceSession(tmp_path)
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(InferenceSession(library))


def test_a_model_is_compiled_once_for_its_contents(relax, tmp_path, cache, capfd):
    def save(seed):
        (data := tmp_path / "m.data").unlink(missing_ok=True)
        onnx.save(embedder(seed), path, save_as_external_data=True, location=data.name)

    def compiles(seed):
        assert_right(InferenceSession(path, dims={"n": 2}), request(), embedder(seed))
        return "compiling m.onnx" in capfd.readouterr().err

    path = tmp_path / "m.onnx"
    save(0)
    script = """import sys, onnx_rewrite, onnxruntime
onnxruntime.InferenceSession = onnx_rewrite.InferenceSession
onnxruntime.InferenceSession(sys.argv[1], dims={"n": 2})"""
    line = [sys.executable, "-c", script, path]
    both = [subprocess.Popen(line, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    assert sorted("compiling m.onnx" in each.communicate()[1] for each in both) == [False, True]
    assert [each.returncode for each in both] == [0, 0] and not compiles(0)

    with next(cache.glob("*/*/model.so")).open("ab") as damaged:
        damaged.write(b"damage")
    assert compiles(0)
    save(1)  # the same graph, with other data
    assert compiles(1)
    save(0)
    assert not compiles(0)

    (cache / "notes.txt").write_text("not ours")
    listed = command("cache").stdout
    assert listed.count(f'{path}  {{"dims": {{"n": 2}}}}') == 2 and "2 entries" in listed
    assert "Removed 2 entries" in command("cache", "clear").stdout
    assert [each.name for each in cache.iterdir()] == ["notes.txt"]


@pytest.fixture(scope="module")
def decoder(relax, tmp_path_factory):
    model, path = parse(DECODER), tmp_path_factory.mktemp("decoder") / "m.so"
    names = {"past": "past_key_values.0", "joined": "present.0"}
    for listed in (
        *(node.input for node in model.graph.node),
        *(n.output for n in model.graph.node),
    ):
        listed[:] = [names.get(name, name) for name in listed]
    for port in (*model.graph.input, *model.graph.output):
        port.name = names.get(port.name, port.name)
    rewrite(model).compile(path, tvm_python=relax.python)
    return InferenceSession(path)


def test_streams_keep_their_own_state_through_an_error(decoder):
    carry = {"past_key_values.0": "present.0", "total": "sums"}
    one, other, x = decoder.stream(carry), decoder.stream(carry), np.ones((3, 2, 2), "float32")
    for step in 1, 2, 3:
        y, cache, sums = one.run(None, {"x": x})
        assert cache.shape == (3, 2 * step, 2) and (y == 2 * step).all() and (sums == y).all()
        cache[:] = 99  # the caller's own
        assert (other.run(["y"], {"x": x[:, :1] * 5})[0] == 5 * step).all()
        with pytest.raises(ValueError):
            one.run(None, {"x": x[:2]})
    assert (one.run(["sums"], {"x": x, "total": np.full((3, 2), 50, "f")})[0] == 52).all()
    assert (one.run(["sums"], {"x": x})[0] == 54).all()


def test_a_stream_carries_the_caches_by_default(decoder, session):
    stream, feeds = decoder.stream(), {"x": np.ones((1, 1, 2), "f"), "total": np.zeros((1, 2), "f")}
    assert [stream.run(["y"], feeds)[0][0, 0] for _ in range(3)] == [1, 2, 3]
    with pytest.raises(ValueError, match="missing: 'total'"):
        stream.run(None, {"x": feeds["x"]})
    with pytest.raises(ValueError, match="name what the stream carries"):
        session.stream()
    with pytest.raises(ValueError, match=r"'present\.0' cannot feed the input 'total'"):
        decoder.stream({"total": "present.0"})


GROUPED = """<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
g (float[b,s,64] x, float[b,2,p,8] "past_key_values.k", float[b,2,p,8] "past_key_values.v",
   int32[b] last, int32 total, int64[1] pick) => (y, "present.k", "present.v", picked) {
  y, "present.k", "present.v" = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
    x, "", "", "past_key_values.k", "past_key_values.v", last, total)
  top = ArgMax<axis = 2, keepdims = 0>(y) place = Add(top, pick)
  picked = Gather<axis = 2>(y, place) }"""
JOINED = """<ir_version: 10, opset_import: ["" : 23]>
g (float[b,s,64] x, float[b,2,p,8] "past_key_values.k", float[b,2,p,8] "past_key_values.v",
   int32[b] last, int32 total, int64[1] pick) => (y, "present.k", "present.v", picked)
  <int64[4] heads = {0, 0, 8, 8}, int64[3] parts = {4, 2, 2}> {
  r = Reshape(x, heads) t = Transpose<perm = [0, 2, 1, 3]>(r) q, k, v = Split<axis = 1>(t, parts)
  "present.k" = Concat<axis = -2>("past_key_values.k", k)
  "present.v" = Concat<axis = 2>("past_key_values.v", v)
  y = Attention(q, "present.k", "present.v")
  top = ArgMax<axis = 2, keepdims = 0>(y) place = Add(top, pick)
  picked = Gather<axis = 2>(y, place) }"""


@pytest.mark.parametrize("source", [GROUPED, JOINED], ids=["grouped", "joined"])
def test_a_cache_grows_in_place_and_outlasts_a_step_that_fails(
    relax, tmp_path, monkeypatch, source
):
    def step(count, total, pick=0):
        x = np.random.default_rng(total + pick).normal(size=(2, count, 64)).astype("f")
        lengths = {"last": np.full(2, total - 1, "int32"), "total": np.array(total, "int32")}
        return {"x": x, **lengths, "pick": np.array([pick])}

    model, names = parse(source), ["past_key_values.k", "past_key_values.v"]
    caches = dict.fromkeys(names, np.zeros((2, 2, 0, 8), "f"))
    np.savez(given := tmp_path / "in.npz", **step(3, 3), **caches)
    rewrite(model).compile(
        tmp_path / "m.so", tvm_python=relax.python, tvm_target="llvm", inputs=given
    )
    session, peer, places = InferenceSession(tmp_path / "m.so"), peer_of(model), set()
    stream, copy_of = session.stream(), runtime_session._copy_of

    def noting(tensor):
        places.update([tensor.data] if tensor.name == b"present.k" and tensor.strides else [])
        return copy_of(tensor)

    monkeypatch.setattr(runtime_session, "_copy_of", noting)
    for total in [*range(3, 150), 100, 101]:  # by its lengths, it goes back too
        feeds = step(3 if total == 3 else 1, total)
        with pytest.raises(ValueError, match="is outside dim 2 of 'y'"):
            stream.run(None, step(3 if total == 3 else 1, total, pick=99))
        wants = peer.run(None, feeds | caches)
        for gots in stream.run(None, feeds), session.run(None, feeds | caches):
            np.testing.assert_allclose(gots[0], wants[0], 1e-4, 1e-5)
            for got, want in zip(gots[1:3], wants[1:3], strict=True):
                np.testing.assert_array_equal(got[:, :, :total], want[:, :, :total])
        caches = dict(zip(names, wants[1:3], strict=True))
    assert 2 <= len(places) <= 5


def test_compile_times_a_decoders_prompt_and_step(relax, tmp_path):
    source = """(float[1,s,4] x, float[1,1,p,4] "past_key_values.k") => (y, "present.k")
      <int64[1] one = {1}> { k = Unsqueeze(x, one)
      "present.k" = Concat<axis = 2>("past_key_values.k", k) y = ReduceSum("present.k") }"""
    flags = "-o", tmp_path / "m.so", "--tvm-python", relax.python, "--tvm-target", "llvm"
    said = command("compile", saved(tmp_path, source), *flags).stdout
    assert "a prompt, at x [1, 5, 4], past_key_values.k [1, 1, 0, 4]" in said
    assert "a step, at x [1, 1, 4], past_key_values.k [1, 1, 8, 4]" in said
    assert said.count("of onnxruntime's time") == 2


def test_large_outputs_are_the_callers_own_and_outlive_the_session(relax, tmp_path):
    rewrite(parse(LARGE)).compile(tmp_path / "m.so", tvm_python=relax.python, tvm_target="llvm")
    session = InferenceSession(tmp_path / "m.so", tvm_python=relax.python)
    feeds = {"x": np.ones((1024, 1), "f"), "z": np.full((1, 1024), 2, "f")}
    runs = [session.run(None, feeds) for _ in range(2)] + [session.run(["once"] * 2, feeds)]
    assert not runs[0][2].flags.owndata  # it was not copied
    del session
    arrays = [feeds["x"], *(array for run in runs for array in run)]
    for number, array in enumerate(arrays):
        array += 10 * number
    made = [1, 2, 2, 3, 1, 2, 2, 3, 1, 3, 3]
    assert [np.unique(a).tolist() for a in arrays] == [[n + 10 * i] for i, n in enumerate(made)]


def test_a_large_state_is_not_the_callers_to_change(relax, tmp_path):
    model = parse("(float[1024,1024] total, float[1] x) => (sums) { sums = Add(total, x) }")
    rewrite(model).compile(tmp_path / "m.so", tvm_python=relax.python, tvm_target="llvm")
    stream = InferenceSession(tmp_path / "m.so", tvm_python=relax.python).stream({"total": "sums"})
    stream.run(None, {"x": [1]})[0][:] = 100
    assert np.unique(stream.run(None, {"x": [1]})[0]).tolist() == [2]
