"""However a save ends, OUT is the whole old model or the whole new one, and IN is unharmed."""

import contextlib
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from files_support import answer, layers, refusal, run, same_answer, snapshot, write
from support import command

from onnx_rewrite import ModelError, rewrite

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it relies on Linux's /proc")

# Runs the real command again and again, each time with a real signal just before or just after the
# next of the calls that change a file, until it gets through. Leaves a folder for each try.
STOPPER = """
import itertools, os, shutil, sys
from onnx_rewrite import api
from onnx_rewrite.cli.main import main

number, start, words = int(sys.argv[1]), sys.argv[2], sys.argv[3:]
api.rewrite(os.path.join(start, words[0]))  # so that each fork has the rules already
CALLS = {"write", "flush", "copy_file_range", "fsync", "link", "replace", "rename", "unlink"}
for moment in itertools.count():
    folder = shutil.copytree(start, f"{start}-{moment}", symlinks=True)
    if not (child := os.fork()):
        os.chdir(folder)
        left = [moment]
        def watch(frame, event, function):
            is_ours = "storage" in frame.f_code.co_filename or "pathlib" in frame.f_code.co_filename
            if event in ("c_call", "c_return") and function.__name__ in CALLS and is_ours:
                if not isinstance(getattr(function, "__self__", None), str):
                    left[0] -= 1
                    if left[0] == -1:
                        os.kill(os.getpid(), number)
        from onnx_rewrite.pipeline.record import Record
        save = Record.save
        def watched(*args):
            sys.setprofile(watch)
            return save(*args)
        Record.save = watched
        os._exit(main(words))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print("exit", code, flush=True)
    if code == 0:
        break
"""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
@pytest.mark.parametrize("case", ["over-another-model", "in-place", "one-file"])
@pytest.mark.sampled(one_in=2)
def test_a_stop_at_any_moment_leaves_the_old_model_or_the_new(tmp_path, stop, case):
    start, old, new = tmp_path / "try", layers(seed=1), layers(transposed=True)
    write(new, start / "in.onnx", None if case == "one-file" else "in.data")
    if case == "in-place":  # folding changes the weights, so the new graph needs new data
        old = new
        rewrite(start / "in.onnx", rules=[]).save(start / "out.onnx")
    else:
        rewrite(old, external_data="always").save(start / "out.onnx")
    before = snapshot(start)
    words = ["out.onnx" if case == "in-place" else "in.onnx", "out.onnx"]
    line = [sys.executable, "-c", STOPPER, str(int(stop)), start, *words]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    codes = [int(row.split()[1]) for row in done.stdout.splitlines() if row.startswith("exit")]
    assert set(codes[:-1]) == {-9 if stop == signal.SIGKILL else 130}
    assert "Traceback" not in done.stderr
    ages = []
    for moment in range(len(codes)):
        files = snapshot(folder := tmp_path / f"try-{moment}")
        ages.append("old" if files["out.onnx"] == before["out.onnx"] else "new")
        assert same_answer(folder / "out.onnx", old if ages[-1] == "old" else new)
        assert all(files[name] == before[name] for name in before if name.startswith("in."))
        if stop == signal.SIGINT and ages[-1] == "old":
            assert files == before
    assert (ages[0], ages[-2]) == ("old", "new")
    assert len(files) == len(before) - (case == "one-file")


@needs_linux
def test_a_kill_from_outside_in_the_middle_of_the_weights_leaves_nothing_behind(tmp_path):
    source = write(layers(8, 1024, transposed=True), tmp_path / "in/model.onnx", "data")
    out = write(layers(), tmp_path / "out/model.onnx")
    before = snapshot(out.parent)
    child = subprocess.Popen([sys.executable, "-m", "onnx_rewrite", source, out])
    while child.poll() is None and not _is_writing(child.pid, out.parent):
        os.sched_yield()
    child.kill()
    child.wait()
    assert snapshot(out.parent) == before or same_answer(out, source)


def _is_writing(pid, folder):
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            if link.readlink().parent == folder and link.stat().st_size > 1 << 20:
                return True
    return False


@pytest.mark.parametrize("mode", ["always", "never"])
@pytest.mark.parametrize("room", [100, 6000])
def test_a_full_disk_loses_nothing(tmp_path, mode, room):
    source = write(layers(), tmp_path / "in.onnx", "in.data")
    rewrite(layers(seed=1), external_data="always").save(out := tmp_path / "out.onnx")
    before = snapshot(tmp_path)
    done = command(
        *(source, out, "--external-data", mode),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "cannot write" in done.stderr
    assert snapshot(tmp_path) == before


def test_without_nameless_files_a_save_works_the_same(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    monkeypatch.delattr(os, "copy_file_range", raising=False)
    source = write(layers(), tmp_path / "in/model.onnx", "data")
    rewrite(source).save(tmp_path / "out.onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.onnx", "out.onnx.data"]
    assert same_answer(tmp_path / "out.onnx", source)


@needs_linux
def test_data_and_model_are_synced_before_they_replace_the_old(tmp_path, monkeypatch):
    out, events = write(layers(seed=1), tmp_path / "out.onnx"), []
    result, sync = rewrite(layers(), external_data="always"), os.fsync

    def noting(descriptor):
        events.append((os.fstat(descriptor).st_ino, out.stat().st_ino))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    old = out.stat().st_ino
    assert {(path.stat().st_ino, old) for path in result.save(out)} <= set(events)


def test_in_place_a_data_file_stays_if_the_weights_do(tmp_path):
    source = write(layers(), tmp_path / "model.onnx", "model.onnx_data")
    before = snapshot(tmp_path)
    assert run(source, source).code == 0
    after = snapshot(tmp_path)
    assert after == before | {"model.onnx": after["model.onnx"]} != before
    assert same_answer(source, layers())
    run(source, source)
    assert snapshot(tmp_path) == after


def test_in_place_somebody_elses_data_file_is_neither_changed_nor_removed(tmp_path):
    source = write(model := layers(transposed=True), tmp_path / "model.onnx", "model.onnx.data")
    before = snapshot(tmp_path)
    result = rewrite(source)
    assert [path.name for path in result.save(source)] == ["model.onnx", "model.onnx.1.data"]
    assert snapshot(tmp_path)["model.onnx.data"] == before["model.onnx.data"]
    assert same_answer(source, model)
    assert same_answer(result.model, model)


def test_our_own_data_file_goes_with_its_model(tmp_path):
    for seed in (0, 1, 2, 2):
        written = rewrite(layers(seed=seed), external_data="always").save(tmp_path / "out.onnx")
        assert sorted(tmp_path.iterdir()) == written
        assert same_answer(written[0], layers(seed=seed))
    assert written[1].name == "out.onnx.data"


@pytest.mark.parametrize("keep", [shutil.copy, os.link])
def test_data_that_a_copy_of_the_old_model_names_is_kept(tmp_path, keep):
    rewrite(layers(), external_data="always").save(out := tmp_path / "out.onnx")
    keep(out, tmp_path / "out.onnx.bak")
    rewrite(layers(seed=1), external_data="always").save(out)
    assert same_answer(onnx.load(tmp_path / "out.onnx.bak"), layers())


def test_the_input_and_its_data_are_never_the_output(tmp_path):
    real = write(layers(), tmp_path / "real.onnx", "out.onnx.data")
    (middle := tmp_path / "middle.onnx").symlink_to("real.onnx")
    (source := tmp_path / "link.onnx").symlink_to("middle.onnx")
    before = snapshot(tmp_path)
    for out in (real, middle, tmp_path / "out.onnx.data"):
        assert "the input model is stored in that file" in refusal(source, out)
    assert run(source, tmp_path / "out.onnx").code == 0
    assert snapshot(tmp_path).items() >= before.items()
    assert same_answer(tmp_path / "out.onnx", layers())


def test_in_a_cache_of_symlinks_the_blobs_stay_as_they_are(tmp_path):
    source = write(layers(), tmp_path / "snapshot/model.onnx", "model.onnx.data")
    (blobs := tmp_path / "blobs").mkdir()
    for i, path in enumerate(sorted(source.parent.iterdir())):
        path.symlink_to(path.rename(blobs / str(i)))
    before = snapshot(blobs)
    assert run(source, source).code == 0
    assert not source.is_symlink()
    assert snapshot(blobs) == before
    assert same_answer(onnx.load(source), layers())


def test_a_private_model_stays_private(tmp_path):
    (out := write(layers(), tmp_path / "out.onnx")).chmod(0o600)
    written = rewrite(out, external_data="always").save(out)
    assert [path.stat().st_mode & 0o777 for path in written] == [0o600, 0o600]


def test_weights_that_changed_after_the_rewrite_are_not_saved(tmp_path):
    result = rewrite(write(layers(), tmp_path / "in/model.onnx", "data"))
    with (tmp_path / "in/data").open("ab") as file:
        file.write(b"more")
    with pytest.raises(ModelError, match="has changed since"):
        result.save(tmp_path / "out.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@needs_linux
@pytest.mark.parametrize("location", [None, "data"])
def test_weights_are_not_held_in_memory(tmp_path, location):
    """The peak with 128 MiB of weights, against that with none."""
    report = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    code = (
        f"import sys, onnx_rewrite; onnx_rewrite.rewrite(sys.argv[1]).save(sys.argv[2]); {report}"
    )
    peaks = []
    for width in (32, 2048):
        source = write(layers(8, width), tmp_path / f"{width}/model.onnx", location)
        line = [sys.executable, "-c", code, source, tmp_path / "out.onnx"]
        peaks.append(int(subprocess.check_output(line)) >> 10)
    assert peaks[1] - peaks[0] < 32
    assert np.array_equal(answer(tmp_path / "out.onnx"), answer(source))
    shutil.rmtree(tmp_path)


def test_saves_of_different_models_to_one_name_leave_one_of_them_whole(tmp_path):
    models = [layers(seed=seed) for seed in range(4)]
    results, out = [rewrite(model) for model in models], tmp_path / "out.onnx"
    answers = {answer(model).tobytes() for model in models}
    with ThreadPoolExecutor(4) as pool:
        for turn in range(30):
            modes = ["always"] * 3 + ["always" if turn % 2 else "never"]
            list(
                pool.map(lambda result, mode: result.save(out, external_data=mode), results, modes)
            )
            assert answer(out).tobytes() in answers
            assert len(list(tmp_path.iterdir())) <= 2
