"""Real, tiny tuning runs, their logs, and a real RPC tracker on loopback."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import command, parse

from onnx_rewrite import UsageError, rewrite
from onnx_rewrite.tvm_side.messages import Refusal
from onnx_rewrite.tvm_side.tuning import budget
from onnx_rewrite.tvm_side.tuning.logs import BASELINES, RECORDS, WORKLOADS, Log

os.environ["TOPHUB_LOCATION"] = "NONE"  # or Relay would try to download logs in the scripts below
pytestmark = pytest.mark.xdist_group("tuning")  # one worker, so that `interrupted` tunes only once

EXAMPLE = Path(__file__).parents[2] / "examples/tuning.py"
FARM = """
import sys, time
from tvm import rpc
from tvm.rpc.tracker import Tracker

def patch_fork():
    # The client of hhb-tvm passes two more arguments to load_module than its own server takes.
    import inspect, tvm
    from tvm.rpc import client, server

    def environment(*args, original=server._server_env):
        folder, name = original(*args), "tvm.rpc.server.load_module"
        load = tvm.get_global_func(name)
        tvm.register_func(name, lambda path, *_: load(path), override=True)
        return folder

    if "cc" in inspect.signature(client.RPCSession.load_module).parameters:
        server._server_env = environment

tracker = Tracker("127.0.0.1", port=19190, port_end=19290, silent=True)
address = "127.0.0.1", tracker.port
options = dict(key="board", tracker_addr=address, silent=True, server_init_callback=patch_fork)
server = rpc.Server("127.0.0.1", 19300, 19400, **options)
while not rpc.connect_tracker(*address).summary()["server_info"]:
    time.sleep(0.2)
print(tracker.port, flush=True)
sys.stdin.read()
"""
AUTOTVM_LOG = """
import sys, time, onnx
from tvm import autotvm, relay
from onnx_rewrite.tvm_side.compat import host_target

mod, _ = relay.frontend.from_onnx(onnx.load(sys.argv[1]), {"image": (1, 16, 32, 32)})
task = autotvm.task.extract_from_program(mod, {}, host_target())[0]
given = autotvm.MeasureInput(task.target, task, task.config_space.get(0))
print(autotvm.record.encode(given, autotvm.MeasureResult((0.001,), 0, 1, time.time())))
"""
RELAY_DATABASE = """
import sys, onnx, tvm
from tvm import meta_schedule as ms, relay
from onnx_rewrite.tvm_side.compat import host_target

mod, _ = relay.frontend.from_onnx(onnx.load(sys.argv[1]), {"image": (1, 16, 32, 32)})
target, database = tvm.target.Target(host_target()), ms.database.JSONDatabase(work_dir=sys.argv[2])
kernel = ms.relay_integration.extract_tasks(mod, target, {})[0].dispatched[0]
schedule, workload = tvm.tir.Schedule(kernel), database.commit_workload(kernel)
schedule.parallel(schedule.get_loops("T_layout_trans")[0])
database.commit_tuning_record(ms.database.TuningRecord(schedule.trace, workload, [0.1], target, []))
"""
# A schedule that auto_scheduler came up with for the example's second convolution.
MISCOMPILED = """
[["SP",4,0,1,[1,1,1],1], ["SP",4,4,8,[2,1,4],1], ["SP",4,8,32,[16,1,1],1],
["SP",4,12,32,[16,1,1],1], ["SP",4,16,4,[1,2,2],1], ["SP",4,20,32,[32],1], ["SP",4,22,3,[1],1],
["SP",4,24,3,[3],1],
["RE",4,[0,4,8,12,16,1,5,9,13,17,20,22,24,2,6,10,14,18,21,23,25,3,7,11,15,19]], ["FSP",5,0,0,2],
["FSP",5,3,1,2], ["FSP",5,6,2,2], ["FSP",5,9,3,2], ["FSP",5,12,4,2],
["RE",5,[0,3,6,9,12,1,4,7,10,13,2,5,8,11,14]], ["CA",4,5,9], ["FU",2,[0,1,2]], ["AN",2,0,3],
["FU",5,[0,1,2,3,4,5,6,7]], ["AN",5,0,3], ["PR",4,0,"auto_unroll_max_step$64"], ["AN",2,2,2],
["AN",4,25,2], ["AN",5,7,2]]
"""


def records_in(log):
    return log / RECORDS if log.is_dir() else log


@pytest.fixture(scope="module", params=["relax", "relay"])
def interrupted(request, tmp_path_factory):
    """The example, stopped by Ctrl-C after its first round."""
    tvm, folder = request.getfixturevalue(request.param), tmp_path_factory.mktemp("tuning")
    line = [sys.executable, EXAMPLE, folder, "--trials=8", "--jobs=1", "--tvm-python", tvm.python]
    line += ["--tvm-target=llvm"]  # the kernels depend on it; the log serves the default target too

    def heed_ctrl_c():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
    ) as example:
        for status in example.stdout:
            if status.startswith("tuning: 2 of 8"):
                example.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in example.stderr.read()
    (log,) = folder.glob("convnet.so*")  # and no library
    return SimpleNamespace(tvm=tvm, model=folder / "convnet.onnx", log=log, line=line)


@pytest.fixture
def log(interrupted, tmp_path):
    copy = shutil.copytree if interrupted.log.is_dir() else shutil.copy
    return copy(interrupted.log, tmp_path / interrupted.log.name)


@pytest.fixture
def tracker(interrupted):
    line = [interrupted.tvm.python, "-c", FARM]
    with subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as farm:
        try:
            yield f"127.0.0.1:{int(farm.stdout.readline())}"
        finally:
            os.killpg(farm.pid, signal.SIGKILL)


def compile_convnet(interrupted, folder, batch=1, **options):
    result = rewrite(interrupted.model, dims={"batch": batch})
    return result.compile(folder / "m.so", tvm_python=interrupted.tvm.python, jobs=1, **options)


def test_a_cut_off_log_resumes_on_a_device_of_the_tracker(interrupted, log, tracker, tmp_path):
    before = records_in(log).read_text()
    records_in(log).write_text(before + before[:50])
    options = {"tune": 4, "tuning_log": log, "rpc_tracker": tracker}
    with pytest.raises(UsageError, match="has no server 'phone'; it has 'board'"):
        compile_convnet(interrupted, tmp_path, rpc_key="phone", **options)
    compiled = compile_convnet(interrupted, tmp_path, rpc_key="board", **options)
    assert (compiled.tuning.resumed, compiled.tuning.added) == (2, 2)
    assert compiled.verified
    assert "cut off mid-line" in compiled.notes[0]
    after = records_in(log).read_text()
    assert after.startswith(before) and len(list(map(json.loads, after.splitlines()))) == 4
    if "tuned" in compiled.latency:
        assert compiled.is_tuned == (compiled.latency["tuned"] < compiled.latency["untuned"])
    else:  # the schedules are random: most lose to ours, and TVM miscompiles a few
        assert not compiled.is_tuned
        assert re.search("is wrong|no tuned kernel is faster", compiled.notes[-1])


@pytest.mark.parametrize("interrupted", ["relax"], indirect=True)
@pytest.mark.slow
def test_the_example_does_not_repeat_the_trials_of_its_log(interrupted):
    done = subprocess.run([*interrupted.line, "--trials=2"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"2 trials from {interrupted.log}, and 0 new" in done.stdout


@pytest.mark.parametrize("interrupted", ["relax"], indirect=True)
@pytest.mark.slow
def test_a_tuned_kernel_is_kept_only_where_it_beats_ours(interrupted, log, tmp_path):
    (row,) = map(json.loads, (log / BASELINES).read_text().splitlines()[:1])
    for seconds, is_built in (1e-9, False), (100, True):
        (log / BASELINES).write_text(json.dumps(row | {"seconds": seconds}) + "\n")
        compiled = compile_convnet(interrupted, tmp_path, tuning_log=log)
        assert compiled.verified
        assert any("beat our schedule in 1 of" in note for note in compiled.notes) == is_built
        assert ("no tuned kernel is faster" in compiled.notes[-1]) != is_built


@pytest.mark.parametrize("interrupted", ["relax"], indirect=True)
@pytest.mark.slow
def test_a_log_of_the_stock_pipeline_is_applied_to_that(interrupted, tmp_path):
    compile_convnet(interrupted, tmp_path, tune=1, pipeline="stock")
    compiled = compile_convnet(interrupted, tmp_path, tuning_log=tmp_path / "m.so.tuning")
    assert compiled.verified and compiled.tuning[2:] == (2, 1, 1, 0)


@pytest.mark.parametrize("interrupted", ["relay"], indirect=True)
@pytest.mark.slow
def test_a_miscompiled_schedule_does_not_reach_the_library(interrupted, log, tmp_path):
    if not interrupted.tvm.version.startswith("0.16"):
        pytest.skip("the schedule is known to go wrong in hhb-tvm")
    record = json.loads(log.read_text().splitlines()[0])
    record["i"][1][1], record["r"][0] = json.loads(MISCOMPILED), [1e-6]
    log.write_text(f"{log.read_text()}{json.dumps(record)}\n")
    compiled = compile_convnet(interrupted, tmp_path, tuning_log=log)
    assert compiled.verified
    assert any("wrong" in note for note in compiled.notes), compiled.notes


@pytest.mark.slow
def test_a_log_for_other_shapes_says_so(interrupted, log, tmp_path):
    flags = "--dim", "batch=2", "--tuning-log", log, "--tvm-python", interrupted.tvm.python
    done = command("compile", interrupted.model, "-o", tmp_path / "m.so", *flags)
    assert done.returncode == 0, done.stderr
    assert "covers 0 of " in done.stdout and "made for other shapes" in done.stdout
    assert records_in(log).read_bytes() == records_in(interrupted.log).read_bytes()
    assert not json.loads((tmp_path / "m.so.json").read_text())["tuned"]


@pytest.mark.slow
def test_a_model_with_a_softmax_and_a_norm_is_tuned(relax, tmp_path):
    model = parse("""opset 20 (float[8,32] x, float[32,32] w, float[32] g) => (y) {
      p = MatMul(x, w) a = Gelu(p) n = LayerNormalization(a, g) y = Softmax(n) }""")
    compiled = rewrite(model).compile(tmp_path / "m.so", tvm_python=relax.python, tune=6, jobs=1)
    assert compiled.verified and compiled.tuning.added > 0


def test_tvm_is_not_loaded_before_the_server_has_loaded_xgboost_and_cudas_runtime(relax):
    script = "import sys, onnx_rewrite.tvm_side.server; print(*sys.modules)"
    loaded = subprocess.check_output([relax.python, "-c", script], text=True).split()
    assert not {"tvm", "numpy"} & set(loaded)


def test_records_of_another_target_are_left_out(log):
    assert len(Log(str(log), "llvm").lines) == 2
    other = Log(str(log), '{"kind": "llvm", "mcpu": "haswell"}')
    assert other.lines == []
    assert "2 of the 2 records" in other.notes[0] and "not 'llvm -mcpu=haswell'" in other.notes[0]


def test_the_fastest_schedules_can_be_left_out_but_not_the_last(log):
    read = Log(str(log), "llvm")
    rows = [json.loads(line) for line in read.lines]
    times = [row[1][1] if log.is_dir() else row["r"][0] for row in rows]
    tasks = [row[0] if log.is_dir() else row["i"][0][0] for row in rows]
    slowest = {task: line for _, task, line in sorted(zip(times, tasks, read.lines, strict=True))}
    read.drop_fastest(8)
    assert sorted(read.lines) == sorted(slowest.values())


def test_a_log_cut_off_anywhere_keeps_its_whole_records(log):
    content = records_in(log).read_text()
    for end in range(20, len(content), 97):
        records_in(log).write_text(content[:end])
        whole = [line for line in content.splitlines() if line in content[:end]]
        assert Log(str(log), "llvm").lines == whole


@pytest.mark.parametrize("interrupted", ["relax"], indirect=True)
def test_records_of_a_lost_workload_are_neither_used_nor_added_to(log):
    (log / WORKLOADS).write_text((log / WORKLOADS).read_text()[:40])
    damaged = Log(str(log), "llvm")
    assert damaged.lines == [] and "is cut off in line 1" in damaged.notes[0]
    with pytest.raises(Refusal, match="is damaged"):
        damaged.reopen()


@pytest.mark.parametrize("interrupted", ["relay"], indirect=True)
@pytest.mark.slow
def test_an_autotvm_log_is_applied(interrupted, tmp_path):
    line = [interrupted.tvm.python, "-c", AUTOTVM_LOG, interrupted.model]
    (tmp_path / "log").write_bytes(subprocess.check_output(line))
    compiled = compile_convnet(interrupted, tmp_path, tuning_log=tmp_path / "log")
    assert (compiled.tuning.tuner, *compiled.tuning[2:4]) == ("AutoTVM", 2, 1)
    assert compiled.verified and "tuned" in compiled.latency


@pytest.mark.parametrize("interrupted", ["relay"], indirect=True)
@pytest.mark.slow
def test_a_metaschedule_log_is_applied_in_relay(interrupted, tmp_path):
    (log := tmp_path / "log").mkdir()
    line = [interrupted.tvm.python, "-c", RELAY_DATABASE, interrupted.model, log]
    subprocess.run(line, check=True)
    compiled = compile_convnet(interrupted, tmp_path, tuning_log=log)
    assert (compiled.tuning.tuner, compiled.tuning.covered) == ("MetaSchedule", 1)
    assert compiled.verified and "tuned" in compiled.latency


@pytest.mark.parametrize("interrupted", ["relay"], indirect=True)
@pytest.mark.slow
def test_a_tracker_that_does_not_answer(interrupted, tmp_path):
    with socket.socket() as deaf, pytest.raises(UsageError, match="no RPC tracker answers"):
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        compile_convnet(interrupted, tmp_path, rpc_tracker=address, rpc_key="board")


@pytest.mark.parametrize("content", ["my notes", '{"a": 1}\n[2]\n', "\0\1\2"])
def test_a_file_that_is_no_log_is_refused(tmp_path, content):
    (tmp_path / "log").write_text(content)
    with pytest.raises(Refusal, match="is not a log"):
        Log(str(tmp_path / "log"), "llvm")


def test_trials_go_to_untried_tasks_and_then_to_slow_ones(monkeypatch):
    monkeypatch.setattr(budget, "send", lambda **_: None)
    tasks = [budget.Task("resumed", 1, 9, [1.0]), budget.Task("a", 1, 1), budget.Task("b", 1, 5)]
    rounds = []

    def search(index, count):
        rounds.append((tasks[index].name, count))
        return [[1.0, 50.0, 2.0][index]] * count

    assert budget.spend(tasks, 8, search) == 7
    assert rounds == [("b", 2), ("a", 2), ("a", 2), ("a", 1)]


def test_tuning_stops_early_when_every_trial_fails(monkeypatch):
    monkeypatch.setattr(budget, "send", lambda **_: None)
    tasks = [budget.Task(str(i), 1, 1) for i in range(50)]
    with pytest.raises(Refusal, match="the first of 32 with: OSError: no linker"):
        budget.spend(tasks, 20_000, lambda _, count: ["OSError: no linker"] * count)
