"""`Stage`: one launch, as a kernel describes it."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

import numpy as np

from .jit import Constant
from .tensor import TensorDesc

DEFAULT_LOCAL_SIZE = 64


@dataclass(frozen=True)
class Stage:
    """A template, the values it is rendered and launched with, and how many work-items run it."""

    template: str | Path
    """A file (`*.cl.j2`) beside the kernel's module or among the built-in ones, or the source itself."""
    global_size: int | tuple[int, ...]
    """Work-items. It is rounded up to whole work-groups, so the template must check its bounds."""
    local_size: int | tuple[int, ...] = DEFAULT_LOCAL_SIZE
    _: KW_ONLY
    constants: Mapping[str, Constant] = field(default_factory=dict)
    """Compiled in, as `#define`s and Jinja variables. Each new value costs a compile."""
    scalars: Mapping[str, int | float | np.generic] = field(default_factory=dict)
    """Run-time arguments: `int`, `float`, or the type of a NumPy scalar."""
    scratch: Mapping[str, TensorDesc] = field(default_factory=dict)
    """Uninitialised buffers, which later stages also see under these names."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Maps a name that the template uses to the tensor that it stands for in this stage."""

    @property
    def work_sizes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The global and local size as they are launched."""
        items, local = _as_tuple(self.global_size), _as_tuple(self.local_size)
        local += (1,) * (len(items) - len(local))
        return tuple(ceil_div(n, width) * width for n, width in zip(items, local, strict=True)), local


def _as_tuple(size: int | tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, size)) if isinstance(size, tuple) else (int(size),)


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def ceil_pow2(n: int) -> int:
    """The smallest power of two that is at least `n`: the size class of a count."""
    return 1 << max(n - 1, 0).bit_length()
