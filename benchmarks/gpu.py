"""Run every check that needs an NVIDIA GPU. `python dev.py gpu` sets up the Pythons and runs this.

usage: gpu.py DATA_DIR --peer-python PYTHON [CHECK...]

The checks are tests, probe, conformance, zoo and latency; by default all. The peer's Python has
onnxruntime-gpu and what make_zoo.py needs. Models are made in DATA_DIR once. Exits 1 if a check
fails, and 2 with no GPU.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from onnx_rewrite import TVMError, UsageError
from onnx_rewrite.backends.process import TVMProcess
from onnx_rewrite.tvm_side import gpu
from onnx_rewrite.tvm_side.records import Platform, Survey

HERE = Path(__file__).resolve().parent
ON_GPU = "--target", "relax-cuda", "--relax-mode"


def passes(*command: object) -> bool:
    return not subprocess.call(list(map(str, command)), cwd=HERE.parent)


def made(suite: str, python: str, args: argparse.Namespace) -> Path:
    folder = args.data.resolve() / suite
    subprocess.run([python, HERE / f"make_{suite}.py", folder], check=True)
    return folder


def scores_well(folder: Path, *options: str) -> bool:
    """Whether each case is right, or has a blocker."""
    command = [sys.executable, HERE / "score.py", folder, *ON_GPU, "cuda", *options]
    report = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
    print(report, end="", flush=True)
    return bool(re.search(r"missed=0 silent=0 broken=0 error=0$", report))


def tests(_: argparse.Namespace) -> bool:
    return passes(sys.executable, "-m", "pytest", "--all", "-m", "gpu", "tests/tvm/test_cuda.py")


def probe(_: argparse.Namespace) -> bool:
    return passes(sys.executable, "-m", "onnx_rewrite", "probe", *ON_GPU, "cuda,cuda-fast")


def conformance(args: argparse.Namespace) -> bool:
    return scores_well(made("conformance", sys.executable, args), "--pin")


def zoo(args: argparse.Namespace) -> bool:
    folder, options = made("zoo", args.peer_python, args), ("--rtol=1e-2", "--atol=1e-3")
    return scores_well(folder, *options, "--pin") & scores_well(folder, *options)


def latency(args: argparse.Namespace) -> bool:
    models = sorted(made("speed", args.peer_python, args).glob("*.onnx"))
    return passes(
        sys.executable, HERE / "gpu_latency.py", *models, "--peer-python", args.peer_python
    )


def why_no_gpu() -> str:
    try:
        with TVMProcess() as tvm:
            return tvm.do(Survey(Platform("cuda"), "model.so")).out_of_reach
    except (TVMError, UsageError) as error:
        return str(error)


def main() -> int:
    checks = {check.__name__: check for check in (tests, probe, conformance, zoo, latency)}
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("checks", nargs="*", metavar="CHECK")
    parser.add_argument("--peer-python", required=True)
    args = parser.parse_intermixed_args()
    if unknown := set(args.checks) - set(checks):
        parser.error(f"there is no check {min(unknown)!r}; there are {', '.join(checks)}")
    if why := why_no_gpu():
        parser.exit(2, f"nothing was checked, as {why}\n")
    gpu.preload_runtime()  # these two set the environment that stock TVM needs in run_tvm.py
    gpu.find_compiler()
    results = {}
    for name in args.checks or checks:
        print(f"== {name}", flush=True)
        results[name] = checks[name](args)
    for name, is_good in results.items():
        print(name, "passed" if is_good else "FAILED", sep="\t")
    return int(not all(results.values()))


if __name__ == "__main__":
    sys.exit(main())
