"""Everything that touches pyopencl: drivers, devices, programs, arrays and launches."""

from . import bundled

# Before pyopencl is imported, and before anyone asks it for platforms.
bundled.prepare()
