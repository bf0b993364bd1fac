"""Each built-in defect still shows in the TVM that is said to have it."""

import pytest

from onnx_rewrite.probe import defects
from onnx_rewrite.targets import targetfile
from onnx_rewrite.targets.description import release_of

DEFECTS = [
    pytest.param(importer, defect, id=f"{importer}-{defect.id}")
    for importer in targetfile.IMPORTERS
    for defect in targetfile.built_in(importer).defects.values()
]


@pytest.mark.parametrize(("importer", "defect"), DEFECTS)
def test_tvm_fails_on_the_example_or_gets_it_wrong(importer, defect, request):
    tvm = request.getfixturevalue(importer)
    if defect.releases and release_of(tvm.version) not in defect.releases:
        pytest.skip("only another release has this defect")
    finding = defects.in_tvm(defect, importer, tvm)
    assert finding.shows, finding.what
