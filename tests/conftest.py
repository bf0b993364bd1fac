"""The real TVMs. Locally a missing one skips its tests; in CI it fails them."""

import os
import signal
import sys
from pathlib import Path

os.environ.setdefault("TVM_BIND_THREADS", "0")  # or TVM pins every worker to core 0
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["TOPHUB_LOCATION"] = "NONE"  # or Relay downloads tuning logs as it builds

import pytest
import sampling
from hypothesis import settings
from inprocess import cli  # noqa: F401 - a fixture

from onnx_rewrite import TVMError
from onnx_rewrite.backends.process import TVMProcess

# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("support")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
NO_RELAY = (
    "Relay needs Python 3.10: run `python dev.py relay`, or set ONNX_REWRITE_RELAY_PYTHON to a "
    "Python that has it"
)
NEED_TVM = {"tvm", "relax", "relay", "importer", "older_relax"}
NO_RELAX = "Relax needs the extra `tvm`: pip install '.[tvm]'"


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests that need a TVM")
    parser.addoption("--all", action="store_true", help="run the slow tests, and every sampled one")


def pytest_configure(config):
    if config.getoption("--all"):
        os.environ["ONNX_REWRITE_TEST_ALL"] = "1"


def pytest_ignore_collect(collection_path, config):
    return (config.getoption("--quick") and collection_path == ROOT / "tests/tvm") or None


def pytest_collection_modifyitems(config, items):
    for item in items:
        # A test parametrised by `importer` asks for that fixture as it runs.
        if config.option.quick and NEED_TVM.intersection(item.fixturenames):
            item.add_marker(pytest.mark.skip("it needs a TVM: run without --quick"))
        elif not (config.option.all or config.option.keyword or sampling.is_due(item)):
            item.add_marker(pytest.mark.skip("it is slow, or not in this sample: run with --all"))


def _start(python, importer, advice):
    try:
        process = TVMProcess(python)
    except TVMError:
        process = None
    if process is None or process.importer != importer:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)
    with process:
        yield process


@pytest.fixture(scope="session")
def relax():
    """A running Relax; `relax.python` is its interpreter."""
    yield from _start(
        os.environ.get("ONNX_REWRITE_RELAX_PYTHON", sys.executable), "relax", NO_RELAX
    )


@pytest.fixture(scope="session")
def relay():
    """A running Relay; `relay.python` is its interpreter, which has onnx-rewrite too."""
    python = os.environ.get("ONNX_REWRITE_RELAY_PYTHON", ROOT / ".venv-relay/bin/python")
    yield from _start(python, "relay", NO_RELAY)


def _older_relax(release):
    python = ROOT / f".venv-relax-{release}/bin/python"
    yield from _start(python, "relax", f"Relax {release} needs `python dev.py releases`")


@pytest.fixture(scope="session", name="relax-0.25")
def _relax_0_25():
    yield from _older_relax("0.25")


@pytest.fixture(scope="session", name="relax-0.26")
def _relax_0_26():
    yield from _older_relax("0.26")


@pytest.fixture(params=["relax-0.25", "relax-0.26"])
def older_relax(request):
    """Each in turn, with the name of its target."""
    return request.getfixturevalue(request.param), request.param


@pytest.fixture(params=["relax", "relay"])
def tvm(request):
    """Each of the two in turn."""
    return request.getfixturevalue(request.param)
