"""The kit catches each kind of fault, planted in a throwaway kernel."""

import re

import pytest
from support import RowSum, needs_oclgrind, variant

import kernel_selector as ks
from kernel_selector.testing import CheckError, check_kernel


def _with_scratch(self, params, device):
    rows = params.input.shape[0]
    yield ks.Stage(self.template, rows, scratch={"totals": ks.TensorDesc(shape=(rows,))})


_LAST_OF_TIES = """
{% call kernel() %}
    const int row = get_global_id(0);
    if (row >= output_size) return;
    int best = 0;
    for (int i = 1; i < input_dim1; i++) {
        const float value = INPUT_GET(row * input_dim1 + i), held = INPUT_GET(row * input_dim1 + best);
        if (!isnan(held) && !(value < held)) best = i;
    }
    OUTPUT_STORE(row, best);
{% endcall %}
"""

FAULTS = {
    "dropped tail": (variant("tail", "i < input_dim1", "i < input_dim1 / 4 * 4"), r"output\[.*expected"),
    "write past the end": (
        variant("overrun", "OUTPUT_STORE(row, sum);", "OUTPUT_STORE(row, sum); OUTPUT_STORE(output_size, 0);"),
        "past the end of output",
    ),
    "unwritten output": (
        variant("unwritten", "row >= output_size", "row >= output_size - 1"),
        "never written",
    ),
    "zeroed scratch": (variant("scratch", "sum = 0", "sum = totals[row]", stages=_with_scratch), "expected"),
    "wrong tie-break": (variant("ties", op="argmax", template=_LAST_OF_TIES), r"\((ties|special) values\)"),
    "ignored padding": (
        variant("padding", "INPUT_INDEX(row, i)", "row * input_dim1 + i", padding=True),
        "padding=",
    ),
    "changed input": (
        variant(
            "writer",
            "OUTPUT_STORE(row, sum);",
            "OUTPUT_STORE(row, sum); if (input_dim1) ((global float*)input)[row * input_dim1] = 7;",
        ),
        "changed its input",
    ),
    "no case": (variant("picky", op="none"), "no case ran"),
    "no compile": (variant("syntax", "sum = 0", "sum ="), "cannot compile"),
}


def test_a_right_kernel_passes():
    assert len(check_kernel(variant("right", padding=True, layouts=ks.ALL_LAYOUTS)).cases) > 15


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault(fault):
    kernel, message = FAULTS[fault]
    with pytest.raises(CheckError, match=message):
        check_kernel(kernel)


def test_runs_that_disagree_within_the_tolerance_fail():
    noisy = variant("noisy", "sum = 0", "sum = isnan(totals[row]) ? 0 : 2e-6f", stages=_with_scratch)
    with pytest.raises(CheckError, match="two runs disagree"):
        check_kernel(noisy)


def test_a_near_miss_names_the_tolerance():
    with pytest.raises(CheckError, match="tolerance"):
        check_kernel(variant("near", "OUTPUT_STORE(row, sum)", "OUTPUT_STORE(row, sum * 1.001f)"))


def test_a_tolerance_of_one_number_is_explained(monkeypatch):
    monkeypatch.setattr(ks.primitives.ReduceParams, "tolerance", lambda *_: 1e-3)
    with pytest.raises(ks.KernelSelectorError, match=r"relative.*absolute"):
        check_kernel(RowSum)


def test_a_failure_is_small_and_its_line_reproduces_it():
    kernel = FAULTS["dropped tail"][0]
    with pytest.raises(CheckError) as first:
        check_kernel(kernel, seed=3)
    rows, columns = re.search(r"input=(\d+)x(\d+)", str(first.value)).groups()
    assert int(rows) * int(columns) <= 100
    with pytest.raises(CheckError) as second:
        eval(str(first.value).partition("reproduce: ")[2], {"ks": ks, "Variant": kernel})
    assert str(second.value) == str(first.value)


def test_pytest_gets_a_test_per_case_and_fails_a_kernel_without_any():
    test = ks.testing.kernel_tests(RowSum, FAULTS["no case"][0], generated=2)
    cases = test.pytestmark[0].args[1]
    assert cases[0].id == "reduce_row_sum-sum_rows" and cases[-1].id == "reduce_picky-no-case"
    with pytest.raises(CheckError, match="no case ran"):
        test(*cases[-1].values)


_THROUGH_LOCAL_MEMORY = """
import kernel_selector as ks
from kernel_selector.primitives import ReorderParams

class Mirrored(ks.Kernel[ReorderParams]):
    dtypes = ("f32",)

    def stages(self, params, device):
        source = '''{% call kernel() %}
            local float staged[64];
            const int lane = get_local_id(0), first = get_group_id(0) * 64;
            staged[lane] = INPUT_LOAD(min(first + lane, input_size - 1));
            {{ "barrier(CLK_LOCAL_MEM_FENCE);" if WAITS }}
            if (first + 63 - lane < output_size) OUTPUT_STORE(first + 63 - lane, staged[63 - lane]);
        {% endcall %}'''
        yield ks.Stage(source, params.input.size, 64, constants={"WAITS": self.name == "reorder_safe"})

for name in ("reorder_safe", "reorder_racy"):
    ks.register(type(name, (Mirrored,), {"name": name}))
"""


@needs_oclgrind
@pytest.mark.slow
def test_sanitizing_finds_a_missing_barrier(python, tmp_path):
    (tmp_path / "mine.py").write_text(_THROUGH_LOCAL_MEMORY)
    text = python(
        "-m",
        "kernel_selector",
        "check",
        "--sanitize",
        "--load",
        "mine.py",
        "reorder_safe",
        "reorder_racy",
        status=1,
    )
    assert "reorder_safe passed" in text and "reorder_racy FAILED" in text and "1 passed, 1 failed" in text
    assert "data race" in text or "ninitialized" in text


def test_a_crash_of_the_simulator_is_reported_as_that(cli, tmp_path, monkeypatch):
    (crashing := tmp_path / "oclgrind").write_text("#!/bin/sh\nkill -SEGV $$\n")
    crashing.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Oclgrind itself crashed" in cli("check", "--sanitize", "softmax_ref", status=1)
