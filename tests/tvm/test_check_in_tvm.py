"""`check` judges the file that TVM would get."""

import pytest
from flawed_models import FLAWS

from onnx_rewrite.check.judging import judge
from onnx_rewrite.pipeline.options import Options

REFUSED = [
    "unsorted_nodes",
    "unsorted_nodes_in_a_branch",
    "unused_string_weight",
    "unused_string_weight_that_is_an_input",
    "nameless_weight",
    "attribute_without_its_zero",
    "list_attribute_given_twice",
    "scalar_for_a_list",
    "axes_as_an_input_under_an_older_first_import",
    "unread_op_of_onnxruntime",
]
TAKEN = ["same_opset_imported_twice", "nameless_graph", "branch_that_hides_an_outer_name"]


def has_finding(tvm, path):
    return any(tvm.importer in f.importers for f in judge(path, Options(), (), False).findings)


def is_refused(tvm, path):
    return bool(tvm.run(path, [], only_import=True).stage)


@pytest.mark.parametrize("name", [*REFUSED, *TAKEN, "ir_version_2"])
def test_a_finding_is_what_the_importer_refuses_and_a_fix_ends_it(tvm, tmp_path, name):
    (path := tmp_path / "model.onnx").write_bytes(FLAWS[name]().SerializeToString())
    expected = name in REFUSED or (name, tvm.importer) == ("ir_version_2", "relax")
    assert has_finding(tvm, path) == is_refused(tvm, path) == expected
    if expected:
        assert judge(path, Options(), (), True).status == "fixed"
        assert not has_finding(tvm, path) and not is_refused(tvm, path)


def test_an_unused_int4_weight_stops_relax(relax, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(FLAWS["unused_int4_weight"]().SerializeToString())
    assert has_finding(relax, path) and is_refused(relax, path)
