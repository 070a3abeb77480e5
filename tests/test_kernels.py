"""Every registered kernel against its reference. `kernel-selector check` runs more cases."""

import kernel_selector as ks

test_kernel = ks.testing.kernel_tests(generated=3)
