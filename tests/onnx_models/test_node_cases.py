"""ONNX's own node test cases for every supported operator, through the standard backend interface."""

import importlib
import pkgutil
import re
import warnings

import numpy as np
import onnx
import pytest
from conftest import ROOT
from onnx.backend.test.case import node as onnx_cases

import kernel_selector as ks
from kernel_selector.onnx.operators import OPERATORS

LEFT_OUT = {
    "types": r"bfloat16|float8|float4|float6e|int4|int2|string|_sequence|_seq$|_opt$|identity_opt",
    "3-D windows": r"test_(maxpool|averagepool|conv|convtranspose)_3d|volumetric",
    "MaxPool's indices": r"maxpool_with_argmax",
    "RoiAlign's max mode": r"roialign_mode_max",
    "scatters' mean": r"scatter.*_mean",
    "training": r"training_mode|training_dropout(?!_zero)",
}


def _cases():
    # Importing a module registers its cases. `collect_testcases` would build those of every operator.
    wanted = {name.lower() for name in OPERATORS} | {"batchnorm", "instancenorm", "groupnorm", "layernorm", "rangeop"}
    with warnings.catch_warnings(action="ignore"):
        for module in pkgutil.iter_modules(onnx_cases.__path__):
            if module.name.replace("_", "") in wanted:
                importlib.import_module(f"{onnx_cases.__name__}.{module.name}")
    cases = (case for case in onnx_cases._NodeTestCases if "expanded" not in case.name)
    return [case for case in cases if all(node.op_type in OPERATORS for node in case.model.graph.node)]


def _is_left_out(case):
    return any(re.search(pattern, case.name, re.IGNORECASE) for pattern in LEFT_OUT.values())


def _arrays(values):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]


CASES = _cases()
RUN = [case for case in CASES if not _is_left_out(case)]


def test_every_operator_has_cases():
    assert OPERATORS.keys() - {node.op_type for case in RUN for node in case.model.graph.node} <= {"MaxRoiPool"}


def _marked():
    """`make test` runs one case of each operator."""
    quick = {case.model.graph.node[0].op_type: case.name for case in RUN}.values()
    return [pytest.param(case, id=case.name, marks=[pytest.mark.slow] * (case.name not in quick)) for case in RUN]


@pytest.mark.parametrize("case", _marked())
def test_node_case(case):
    if re.search("downsample_scales_(linear|cubic)_align_corners", case.name) and onnx.__version__ < "1.24":
        pytest.skip("older releases of onnx expect a result that does not align the corners")
    prepared = ks.onnx.backend.prepare(case.model)
    for inputs, outputs in ((_arrays(inputs), _arrays(outputs)) for inputs, outputs in case.data_sets):
        if not ks.get_device().info.has_fp64 and any(x.dtype == np.float64 for x in inputs + outputs):
            pytest.skip("the device has no fp64")
        for got, want in zip(prepared.run(inputs), outputs, strict=True):
            np.testing.assert_allclose(got, want, rtol=case.rtol, atol=case.atol, strict=True)


def test_the_cases_left_out_are_refused_and_never_wrong():
    for case in filter(_is_left_out, CASES):
        with pytest.raises(ks.InputError):
            ks.onnx.backend.run_model(case.model, case.data_sets[0][0])


def test_the_docs_name_every_operator_and_count_the_cases():
    page = (ROOT / "docs/onnx.md").read_text()
    assert OPERATORS.keys() <= set(re.findall(r"\w+", page))
    assert f"with onnx {onnx.__version__[:4]}," not in page or f"{len(RUN)} of {len(CASES)}" in page


def test_one_node_runs_by_itself():
    [result] = ks.onnx.backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [np.array([1, -2])])
    assert result.tolist() == [-1, 2] and ks.onnx.backend.supports_device("CPU")
