"""Compiling sources, and keeping the programs in memory and on disk."""

import collections
import contextlib
import hashlib
import os
import re
import threading
import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import pyopencl as cl

from ..codegen.render import Source
from ..core import disk_cache, settings
from ..core.errors import CompileError
from ..core.files import write_atomically
from . import process, vendors
from .device import Device

_CONTEXT_LINES = 2
_MAX_PROGRAMS = 256
_build_lock = process.driver_lock()


class Program:
    """A compiled stage, and a kernel of it that launches share. Hold `lock` from setting arguments to enqueueing."""

    def __init__(self, built: cl.Program, source: Source, device: cl.Device) -> None:
        self._built, self._entry, self._device = built, source.entry, device
        self._argument_types = source.argument_types
        self.kernel = self.new_kernel()
        self.lock = threading.Lock()
        self._scalars: tuple[Any, ...] | None = None
        self.largest_work_group = vendors.describe(device).max_work_group_size
        if vendors.driver_of(device).reports_kernel_limit:
            self.largest_work_group = self._ask(cl.kernel_work_group_info.WORK_GROUP_SIZE)

    def new_kernel(self) -> cl.Kernel:
        kernel = cl.Kernel(self._built, self._entry)
        kernel.set_scalar_arg_dtypes(self._argument_types)
        return kernel

    @property
    def local_memory(self) -> int:
        return self._ask(cl.kernel_work_group_info.LOCAL_MEM_SIZE)

    def _ask(self, question: Any) -> int:
        return int(self.kernel.get_work_group_info(question, self._device))

    def set_arguments(self, buffers: list[Any], scalars: tuple[Any, ...]) -> None:
        """A kernel keeps its arguments, so a repeated launch need not pass its scalars again."""
        if scalars is self._scalars:
            set_one = self.kernel.set_arg
            for place, buffer in enumerate(buffers):
                set_one(place, buffer)
        else:
            self._scalars = None
            self.kernel.set_args(*buffers, *scalars)
            self._scalars = scalars


_programs: collections.OrderedDict[Hashable, Program] = collections.OrderedDict()
_compiled = 0


def get_programs(sources: Iterable[Source], device: Device) -> dict[Source, Program]:
    """Each source's program. Those that are not in memory are built side by side, equal texts once."""
    global _compiled
    options = ["-w", *(["-cl-fp32-correctly-rounded-divide-sqrt"] if device.info.exact_division else [])]
    keys = {each: (each.text, device.context, device.cl_device, vendors.users_build_options()) for each in sources}
    if folder := settings.dump_dir():
        for source in keys:
            name = f"{source.entry}-{hashlib.sha256(source.text.encode()).hexdigest()[:8]}.cl"
            write_atomically(folder / name, source.text.encode())

    with _build_lock:
        if missing := {key: source for source, key in keys.items() if key not in _programs}:
            built: dict[Source, cl.Program] = {}
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):  # some drivers log success
                process.in_threads(
                    lambda _, source: built.setdefault(source, _build(source, device, options)),
                    missing.values(),
                    1 if device.info.simulated else min(len(missing), os.cpu_count() or 1),  # Oclgrind's builds race
                )
            _programs.update({key: Program(built[each], each, device.cl_device) for key, each in missing.items()})
            _compiled += len(missing)
        found = {source: _programs[key] for source, key in keys.items()}
        for key in keys.values():
            _programs.move_to_end(key)
        while len(_programs) > _MAX_PROGRAMS:
            _programs.popitem(last=False)
    return found


def programs_compiled() -> int:
    """How many programs this process has built or loaded since memory was last released."""
    return _compiled


def clear() -> None:
    global _compiled
    with _build_lock:
        _programs.clear()
        _compiled = 0


def _build(source: Source, device: Device, options: list[str]) -> cl.Program:
    context, target = device.context, device.cl_device
    is_kept = not vendors.driver_of(target).keeps_binaries
    key = (device.info, options, vendors.users_build_options(), source.text)
    if is_kept and (binary := disk_cache.load("programs", key)):
        with contextlib.suppress(cl.Error):
            loaded: cl.Program = cl.Program(context, [target], [binary]).build(options)
            return loaded
    try:
        built: cl.Program = cl.Program(context, source.text).build(options, [target])
    except cl.Error as error:
        raise CompileError(_explain(source.template, source.text, str(error))) from None
    if source.entry not in built.kernel_names.split(";"):
        raise CompileError(
            f"{source.template} has no entry point: put its body in {{% call kernel() %}} ... {{% endcall %}}"
        )
    if is_kept:
        disk_cache.keep("programs", key, built.binaries[built.devices.index(target)])
    return built


def _explain(template: str, text: str, log: str) -> str:
    """The template's name, the lines that the driver complains about, and its log."""
    lines = text.splitlines()
    complaints = [line for line in log.splitlines() if "error" in line.lower()]
    failing = sorted({int(match[1]) for line in complaints if (match := re.search(r":(\d+):\d+", line))})[:5]
    excerpt = [
        f"{'>' if number in failing else ' '}{number:5} | {line}"
        for number, line in enumerate(lines, 1)
        if any(abs(number - at) <= _CONTEXT_LINES for at in failing)
    ]
    return "\n".join([f"cannot compile {template}", *excerpt, "The driver's log:", log.strip()])
