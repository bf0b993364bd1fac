"""Work on a fresh clone with nothing but Python and pip.

python dev.py demo           set up .venv, make a model that TVM gets wrong, and rewrite it
python dev.py test [ARG...]  add TVM and the test tools to .venv, and run pytest
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")


def python(*arguments: str) -> int:
    environment = os.environ | {
        "PATH": f"{BIN}{os.pathsep}{os.environ.get('PATH', '')}",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    return subprocess.call([BIN / "python", *arguments], cwd=ROOT, env=environment)


def install(requirement: str) -> int:
    if not BIN.exists():
        venv.create(BIN.parent, with_pip=True)
    print(f"Installing {requirement} into .venv", flush=True)
    return python("-m", "pip", "install", "--quiet", "--editable", requirement)


def main() -> int:
    if sys.version_info < (3, 10):  # noqa: UP036 - this script is what tells the user
        sys.exit("onnx-rewrite needs Python 3.10 or newer")
    if sys.argv[1:] == ["demo"]:
        return install(".") or python("examples/expand.py")
    if sys.argv[1:2] == ["test"]:
        return install(".[test]") or python(
            "-m", "pytest", "-n", "auto", "--dist", "loadgroup", *sys.argv[2:]
        )
    sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(main())
