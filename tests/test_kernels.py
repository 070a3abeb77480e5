"""Every registered kernel against its reference, on samples. `kernels_in_depth.py` has the generated cases."""

import pytest
from support import own_kernels

import kernel_selector as ks
from kernel_selector.testing.cases import Cases

_OWN = own_kernels()
test_kernel = ks.testing.kernel_tests(*_OWN, generated=0)


def _samples_of_other_kernels():
    """`make test` runs the first of each kernel for other devices, and leaves the references to the slow tests."""
    for kernel in ks.current_registry().kernels():
        for place, case in enumerate(Cases(kernel(), ks.get_device().info).samples() if kernel not in _OWN else ()):
            is_slow = place > 0 or kernel.name.endswith("_ref")
            yield pytest.param(kernel, case.name, id=f"{kernel.name}-{case.name}", marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize(("kernel", "case"), list(_samples_of_other_kernels()))
def test_sample(kernel, case):
    ks.testing.check_kernel(kernel, case=case)
