"""Checks of every registered kernel that are too slow for `make test`. pytest runs this file only if it is named.

A kernel is checked as what it was made for: on the device as it is, or under a GPU's limits, or both.
"""

import pytest
from support import BIG_GPU, SMALL_GPU, best_priority, own_kernels

import kernel_selector as ks
from kernel_selector.testing.cases import Cases

_LIMITS = ("kind", "compute_units", "max_work_group_size", "local_memory")
_CASES_TO_CHOOSE_FROM = 8
_MOST_ELEMENTS_ON_A_SLOW_DRIVER = 30_000
_ONCE_MISCOMPILED = {
    "reduce_cpu_rows": {"argmax_classes"},
    "reduce_gpu_columns": {"argmax_channels"},
    "reduce_gpu_small": {"mean_per_channel_f16"},
    "ps_roi_pooling_gpu": {"channels_last_f16"},
    "roi_align_direct": {"adaptive_channels_last_f16"},
}


def _under(gpu):
    """The device at hand with this GPU's limits, as far as it can meet them."""
    own = ks.get_device().info
    limits = {name: getattr(gpu, name) for name in _LIMITS}
    return own.model_copy(update=limits | {name: min(limits[name], getattr(own, name)) for name in _LIMITS[2:]})


def _devices(kernel, gpu):
    own, limited = ks.get_device().info, _under(gpu)
    suited = [own] if best_priority(kernel, own) > ks.Priority.LAST_RESORT else []
    if not suited or (own.is_cpu and best_priority(kernel, limited) > ks.Priority.REFERENCE):
        suited.append(limited)
    return suited


every_kernel = pytest.mark.parametrize("kernel", ks.current_registry().kernels(), ids=lambda kernel: kernel.name)


@every_kernel
def test_a_large_case_and_every_option(kernel):
    """It fails if the primitive's `generate` draws no such case that the kernel supports."""
    for device in _devices(kernel, BIG_GPU):
        cases = Cases(kernel(), device)
        is_own = kernel in own_kernels() and device == ks.get_device().info
        for name in sorted({*cases.names(int(is_own), thorough=True)} - {*cases.names(0)}):
            ks.testing.check_kernel(kernel, case=name, limits=device)


def _check_small_cases(kernel, device, with_the_largest):
    """For a second driver, whose compiler is what is tested. Each case costs a compile, so it takes only a few."""
    cases = Cases(kernel(), device, max_elements=_MOST_ELEMENTS_ON_A_SLOW_DRIVER)
    drawn = filter(None, map(cases.named, cases.names(_CASES_TO_CHOOSE_FROM)))
    by_size = sorted((case for case in drawn if case.has_results), key=lambda case: case.size)
    assert by_size, f"{kernel.name} supports no small case on {device}"
    chosen = [by_size[len(by_size) // 2], *(by_size[-1:] if with_the_largest else [])]
    for name in sorted({case.name for case in chosen} | _ONCE_MISCOMPILED.get(kernel.name, set())):
        ks.testing.check_kernel(kernel, case=name, max_elements=cases.max_elements, limits=device)


@every_kernel
def test_on_a_small_gpu(kernel):
    needs_more_local_memory = kernel.name.endswith("_mma")
    for device in _devices(kernel, BIG_GPU if needs_more_local_memory else SMALL_GPU):
        _check_small_cases(kernel, device, with_the_largest=not device.is_cpu)


@every_kernel
def test_a_design_for_gpus(kernel):
    """The quick part of the test above: what a small GPU would select."""
    if best_priority(kernel, limited := _under(SMALL_GPU)) <= ks.Priority.REFERENCE:
        pytest.skip("it is a reference, or made for other devices")
    _check_small_cases(kernel, limited, with_the_largest=False)
