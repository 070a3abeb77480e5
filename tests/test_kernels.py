"""Every registered kernel against its reference, on samples. `kernels_in_depth.py` has the generated cases."""

import pytest
from support import own_kernels

import kernel_selector as ks
from kernel_selector.testing.cases import Cases

_OWN = own_kernels()
test_kernel = ks.testing.kernel_tests(*_OWN, generated=0)


def _samples_of_other_kernels():
    """Of references and of kernels for other devices, `make test` runs only the first."""
    for kernel in ks.current_registry().kernels():
        for place, case in enumerate(Cases(kernel(), ks.get_device().info).samples() if kernel not in _OWN else ()):
            yield pytest.param(
                kernel, case.name, id=f"{kernel.name}-{case.name}", marks=[pytest.mark.slow] * (place > 0)
            )


@pytest.mark.parametrize(("kernel", "case"), list(_samples_of_other_kernels()))
def test_sample(kernel, case):
    ks.testing.check_kernel(kernel, case=case)
