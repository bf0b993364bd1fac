"""Peak memory of the hand-off beside that of TVM's importer alone, each in a process of its own.

usage: python benchmarks/handoff_memory.py [--megabytes 2200]

Run it with a Python that has TVM and onnx-rewrite. It needs that much room for temporary files,
and up to four times as much memory.
"""

import argparse
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from onnx_rewrite.backends.process import TVMProcess

WAYS = {
    "TVM alone, onnx.load and from_onnx": """
import onnx
from tvm.{importer}.frontend.onnx import from_onnx
mod = from_onnx(onnx.load(path))
""",
    "rewrite(path).to_{importer}()": """
from onnx_rewrite import rewrite
mod = rewrite(path).to_{importer}()
""",
}
START = "import resource, sys, warnings; warnings.simplefilter('ignore'); path = sys.argv[1]"
END = "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
UNIT = 1 if sys.platform == "darwin" else 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=2200)
    megabytes = parser.parse_args().megabytes
    with TVMProcess(sys.executable) as tvm:
        importer = tvm.importer
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples/large_model.py"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.onnx")
        example["write_model"](path, megabytes)
        print(f"{Path(f'{path}.data').stat().st_size / 2**20:8,.0f} MiB  the weights")
        for way, code in WAYS.items():
            program = "\n".join([START, code.format(importer=importer), END])
            peak = int(subprocess.check_output([sys.executable, "-c", program, path]).split()[-1])
            print(f"{peak * UNIT / 2**20:8,.0f} MiB  {way.format(importer=importer)}", flush=True)


if __name__ == "__main__":
    main()
