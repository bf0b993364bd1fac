"""Work on a fresh clone with nothing but Python and pip.

python dev.py demo                   set up .venv, make a model that TVM gets wrong, and rewrite it
python dev.py test [ARG...]          add Relax to .venv, the other TVMs beside it, and run pytest
python dev.py test --quick [ARG...]  run the tests that need no TVM, and install none
python dev.py test --all [ARG...]    run the slow tests too, and every case of the sampled ones
python dev.py relay                  only set up .venv-relay
python dev.py releases               only set up .venv-relax-0.25 and .venv-relax-0.26
python dev.py gpu [CHECK...]         run every check that needs an NVIDIA GPU; see docs/cuda.md
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent
MAIN, RELAY = ROOT / ".venv", ROOT / ".venv-relay"
RELAY_CONSTRAINTS = ROOT / ".ci" / "constraints-relay.txt"
RELAY_PACKAGES = ("packaging", "tflite", "tqdm", "xgboost-cpu", "hhb-tvm")
OLDER_RELAX = {
    "0.25": ("apache-tvm-ffi==0.1.12", "apache-tvm==0.25.0.post1"),
    "0.26": ("apache-tvm-ffi==0.1.16", "apache-tvm==0.26.0"),
}
OLDER_RELAX_PACKAGES = ("onnx==1.24.0", "packaging")
PEER = ROOT / ".venv-peer"  # onnxruntime-gpu cannot be installed beside onnxruntime
PEER_PACKAGES = (
    "huggingface_hub", "onnx", "onnxscript", "packaging", "pillow", "sympy", "torch",
    "transformers", "onnxruntime-gpu[cuda,cudnn]",
)  # fmt: skip
IS_310 = "import ensurepip, sys; sys.exit(sys.version_info[:2] != (3, 10))"


def python(environment: Path, *arguments: str) -> int:
    programs = environment / ("Scripts" if os.name == "nt" else "bin")
    variables = os.environ | {
        "PATH": f"{programs}{os.pathsep}{os.environ.get('PATH', '')}",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    return subprocess.call([programs / "python", *arguments], cwd=ROOT, env=variables)


def install(environment: Path, *arguments: str) -> int:
    """Unless just that is installed already."""
    wanted = [repr(arguments), (ROOT / "pyproject.toml").read_text(), RELAY_CONSTRAINTS.read_text()]
    stamp = environment / f"installed-{hashlib.sha256(repr(wanted).encode()).hexdigest()[:16]}"
    if stamp.exists():
        return 0
    print(f"Installing {arguments[-1]} into {environment.name}", flush=True)
    if not (code := python(environment, "-m", "pip", "install", "--quiet", *arguments)):
        stamp.touch()
    return code


def set_up(requirement: str) -> int:
    if not MAIN.exists():
        venv.create(MAIN, with_pip=True)
    return install(MAIN, "--editable", requirement)


def output_of(program: str, *arguments: str) -> str | None:
    """None if it is not installed, or fails."""
    if not (found := shutil.which(program)):
        return None
    done = subprocess.run([found, *arguments], capture_output=True, text=True, check=False)
    return None if done.returncode else done.stdout.strip()


def likely_pythons() -> Iterator[str]:
    """Those at hand first, and then those that have to be downloaded."""
    yield from (sys.executable, "python3.10")
    if root := output_of("pyenv", "root"):
        yield from map(str, Path(root).glob("versions/3.10*/bin/python"))
    if output_of("uv", "python", "install", "3.10") is not None:
        yield output_of("uv", "python", "find", "3.10") or ""
    prefix = ROOT / ".venv-python310"
    for manager in ("micromamba", "mamba", "conda"):
        output_of(manager, "create", "-qy", "-p", str(prefix), "-c", "conda-forge", "python=3.10")
        yield str(prefix / "bin" / "python")


def set_up_relay() -> int:
    """The one Relay on PyPI is for Python 3.10."""
    if not RELAY.exists():
        found = next((p for p in likely_pythons() if output_of(p, "-c", IS_310) is not None), None)
        if found is None:
            print("Relay needs Python 3.10: put python3.10, pyenv, uv or conda on PATH", flush=True)
            return 1
        subprocess.run([found, "-m", "venv", RELAY], check=True)
    return install(RELAY, "-c", str(RELAY_CONSTRAINTS), "--editable", ".", *RELAY_PACKAGES)


def set_up_older_relax() -> int:
    for release, packages in OLDER_RELAX.items():
        if not (environment := ROOT / f".venv-relax-{release}").exists():
            venv.create(environment, with_pip=True)
        if code := install(environment, "--no-compile", *OLDER_RELAX_PACKAGES, *packages):
            return code
    return 0


def test(arguments: list[str]) -> int:
    is_quick = "--quick" in arguments
    if code := set_up(".[test-quick]" if is_quick else ".[test]"):
        return code
    if not is_quick and "ONNX_REWRITE_RELAY_PYTHON" not in os.environ and set_up_relay():
        print("Going on without Relay", flush=True)
    if not is_quick and set_up_older_relax():
        print("Going on without the older releases of Relax", flush=True)
    return python(MAIN, "-m", "pytest", "-n", "auto", "--dist", "loadgroup", *arguments)


def check_gpu(checks: list[str]) -> int:
    if not shutil.which("nvidia-smi"):  # before several GB are installed
        print("nothing was checked, as this machine has no NVIDIA driver", file=sys.stderr)
        return 2
    if not PEER.exists():
        venv.create(PEER, with_pip=True)
    if code := set_up(".[test]") or install(PEER, *PEER_PACKAGES):
        return code
    peer = str(PEER / "bin" / "python")
    return python(MAIN, "benchmarks/gpu.py", "build/gpu", *checks, "--peer-python", peer)


def main() -> int:
    if sys.version_info < (3, 10):  # noqa: UP036 - this script is what tells the user
        sys.exit("onnx-rewrite needs Python 3.10 or newer")
    if sys.argv[1:] == ["demo"]:
        return set_up(".") or python(MAIN, "examples/expand.py")
    if sys.argv[1:] == ["relay"]:
        return set_up_relay()
    if sys.argv[1:] == ["releases"]:
        return set_up_older_relax()
    if sys.argv[1:2] == ["gpu"]:
        return check_gpu(sys.argv[2:])
    if sys.argv[1:2] == ["test"]:
        return test(sys.argv[2:])
    sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(main())
