"""The wheel has everything, and works away from the checkout."""

import shutil
import subprocess
import sys
import zipfile

from conftest import ROOT
from support import saved

FOLDERS = {
    "rewrite": "onnx_rewrite",
    "passes": "onnx_rewrite/passes",
    "rules": "onnx_rewrite/rules",
}


def test_the_wheel_is_whole_and_rewrites_a_model(tmp_path):
    source, unpacked = tmp_path / "source", tmp_path / "unpacked"
    for folder in FOLDERS:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {
        f"{package}/{path.relative_to(source / folder).as_posix()}"
        for folder, package in FOLDERS.items()
        for path in (source / folder).rglob("*.*")
    }
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path]
    subprocess.run([*pip, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert expected - set(wheel.namelist()) == set()
        wheel.extractall(unpacked)

    model = saved(tmp_path, "(float[2] x) => (y) { y = Softplus(x) }")
    # With -S the editable install is not seen, so only the wheel can supply our code.
    paths = [str(unpacked), *(path for path in sys.path if path.endswith("site-packages"))]
    code = f"import sys; sys.path[:0] = {paths}; import onnx_rewrite.__main__"
    line = [sys.executable, "-S", "-c", code, model, tmp_path / "out.onnx"]
    run = subprocess.run(line, capture_output=True, text=True, cwd=tmp_path)
    assert (run.returncode, run.stderr) == (0, "")
    assert "softplus-without-overflow" in run.stdout
