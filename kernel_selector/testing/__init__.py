"""The kernel author's kit: check a kernel against its primitive's reference, directly or through pytest."""

from .check import CheckError, CheckReport, check_kernel, kernel_tests

__all__ = ["CheckError", "CheckReport", "check_kernel", "kernel_tests"]
