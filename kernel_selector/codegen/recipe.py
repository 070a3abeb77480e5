"""`Recipe`: a kernel's stages for some params, rendered and with every argument worked out. Needs no device."""

import copy
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeAlias

from ..core.device_info import DeviceInfo
from ..core.errors import CompileError, InputError
from ..core.params import Params
from ..core.tensor import TensorDesc
from .jit import literal, typed
from .kernel import AnyKernel
from .render import Source, render, render_body
from .stage import Stage, Step
from .templates import locate
from .tensor_facts import Arrangement, StoreOps, TensorKind, argument_value

Chooser: TypeAlias = Callable[[Params, DeviceInfo], "Recipe"]
"""Gives the recipe of a step's best kernel, which others may share."""


@dataclasses.dataclass(frozen=True)
class Launch:
    source: Source
    buffers: tuple[str, ...]
    """The recipe's tensors that the entry point takes."""
    scalars: tuple[Any, ...]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    once: bool = False
    """It packs constants, so calls need not repeat it."""


class Recipe:
    """Tensors by name, and the launches that turn the inputs into the outputs."""

    def __init__(
        self,
        name: str,
        inputs: Mapping[str, TensorDesc],
        outputs: Mapping[str, TensorDesc],
        device: DeviceInfo,
        constants: Iterable[str] = (),
    ) -> None:
        self.name, self.inputs, self.outputs, self.device = name, inputs, outputs, device
        self.scratch: dict[str, TensorDesc] = {}
        self.launches: list[Launch] = []
        self.constants = set(constants)
        """The constant inputs, and the scratch that is packed from them."""
        self.applies_post_ops = True
        """Whether the first output is written through its store macros, and in no other way."""
        self._own_sources: dict[Source, None] = {}

    @classmethod
    def of(cls, kernel: AnyKernel, params: Params, device: DeviceInfo, choose: Chooser) -> Self:
        """A kernel is asked for its stages only if there is something to write."""
        outputs = params.placed_outputs()
        recipe = cls(kernel.name, params.inputs(), outputs, device, params.constant_inputs)
        stages = kernel.stages(params, device) if any(desc.size for desc in outputs.values()) else ()
        for stage in [stages] if isinstance(stages, Stage | Step) else stages or ():
            if isinstance(stage, Step):
                recipe.add_step(stage, choose)
                if stage.aliases.get(first := next(iter(stage.params.outputs())), first) == next(iter(outputs)):
                    recipe.applies_post_ops &= stage.params.fused == params.fused
            else:
                recipe._add_stage(stage, type(kernel).__module__, params)
        touched = recipe._touched(recipe.launches)
        if unwritten := [output for output, desc in outputs.items() if desc.size and output not in touched]:
            raise CompileError(f"{kernel.name}: no stage with any work-items writes {', '.join(unwritten)}")
        return recipe

    @property
    def tensors(self) -> dict[str, TensorDesc]:
        """Inputs, outputs and scratch."""
        return {**self.inputs, **self.outputs, **self.scratch}

    @property
    def each_call(self) -> list[Launch]:
        return [launch for launch in self.launches if not launch.once]

    @property
    def call_scratch(self) -> dict[str, TensorDesc]:
        """The scratch that each call needs anew."""
        return {name: desc for name, desc in self.scratch.items() if name not in self.constants}

    @property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys(launch.source for launch in self.launches))

    @property
    def text(self) -> str:
        """The source of every stage."""
        return _joined(self.sources)

    @property
    def launch_sizes(self) -> str:
        """A comment for each launch, in order."""
        lines = (
            f"// {each.source.entry}: global size {each.global_size}, local size {each.local_size}"
            + ", once" * each.once
            for each in self.launches
        )
        return "\n".join(lines)

    @property
    def fingerprint(self) -> str:
        """Of the kernel's own stages, so that it outlasts the tuning of its steps."""
        plain = (dataclasses.replace(each, text=each.text.replace(each.packing, "", 1)) for each in self._own_sources)
        return hashlib.sha256(_joined(plain).encode()).hexdigest()[:16]

    def check_memory(self, device: DeviceInfo) -> None:
        """Refuse what the device cannot hold, before anything is allocated."""
        sizes = {name: desc.nbytes for name, desc in self.tensors.items()}
        for name, size in sizes.items():
            if size > device.max_allocation:
                raise InputError(
                    f"{self.name}: {name} ({self.tensors[name]}) takes {size:,} bytes, "
                    f"but the largest allocation on {device.name} is {device.max_allocation:,}"
                )
        if (total := sum(sizes.values())) > device.global_memory:
            raise InputError(f"{self.name} needs {total:,} bytes, but {device.name} has {device.global_memory:,}")

    def add_step(self, step: Step, choose: Chooser) -> None:
        params, known = step.params, self.tensors
        constants = tuple(name for name in params.inputs() if step.aliases.get(name, name) in self.constants)
        if constants != params.constant_inputs:
            params = params.replace(constant_inputs=constants)
        part = copy.copy(choose(params, self.device))
        if (
            step.once
            and len(constants) == len(part.inputs)
            and not any(step.aliases.get(name, name) in known for name in part.outputs)
        ):
            part.launches = [dataclasses.replace(launch, once=True) for launch in part.launches]
            part.constants = set(part.tensors)
        self.include(part, step.aliases)

    def include(self, part: "Recipe", aliases: Mapping[str, str]) -> None:
        """Append another recipe's launches. Its inputs and outputs are this one's tensors, by name or by alias."""
        known, names = self.tensors, {name: f"step{len(self.launches)}_{name}" for name in part.scratch}
        names |= {name: aliases.get(name, name) for name in (*part.inputs, *part.outputs)}
        for name, desc in part.tensors.items():
            if (whole := known.get(names[name])) is None and name not in part.inputs:
                self.scratch[names[name]] = desc
            elif whole is None:
                raise CompileError(f"{self.name}: a step reads {names[name]!r}, but the tensors are {list(known)}")
            elif desc.size and desc.nbytes > whole.nbytes:
                raise CompileError(f"{self.name}: a step takes {names[name]} for {desc}, but it is {whole}")
        self.constants |= {names[name] for name in part.constants}
        for launch in part.launches:
            self.launches.append(dataclasses.replace(launch, buffers=tuple(map(names.__getitem__, launch.buffers))))

    def _add_stage(self, stage: Stage, module: str, params: Params) -> None:
        for name, desc in stage.scratch.items():
            if name in self.inputs or name in self.outputs or self.scratch.setdefault(name, desc) != desc:
                raise CompileError(f"{self.name}: the scratch name {name!r} already stands for another tensor")
        if not all(stage.work_sizes[0]):
            return
        launch = self._launch(stage, module, params)
        if stage.once:
            packed = (stage.scratch.keys() & launch.buffers) - self._touched(self.each_call)
            if set(launch.buffers) <= self.constants | packed:
                self.constants |= packed
                launch = dataclasses.replace(launch, once=True)
        self.launches.append(launch)
        self._own_sources[launch.source] = None

    def _launch(self, stage: Stage, module: str, params: Params) -> Launch:
        tensors = self.tensors
        if unknown := set(stage.aliases.values()) - tensors.keys():
            raise CompileError(f"{self.name}: aliases name {sorted(unknown)}, but the tensors are {list(tensors)}")
        visible = {name: name for name in tensors if name not in stage.aliases.values()} | dict(stage.aliases)
        descs = {name: tensors[actual] for name, actual in visible.items()}
        if not self.device.has_fp64:
            descs |= {
                name: desc.model_copy(update={"dtype": "u64"}) for name, desc in descs.items() if desc.dtype == "f64"
            }

        numbers, post_ops, first_output = dict(stage.scalars), None, next(iter(self.outputs))
        if formula := params.fused:
            further = tuple((name, desc.rank) for name, desc in self.inputs.items() if name not in params.own_inputs())
            post_ops = StoreOps(formula.input_types, formula.terms, len(formula.numbers), further)
            numbers |= {f"post_number{place}": number for place, number in enumerate(formula.numbers)}
        typed_numbers = {name: typed(value) for name, value in numbers.items()}
        read_only = self.inputs.keys() | (() if stage.once else self.constants)
        kinds = tuple(
            TensorKind.of(name, descs[name], actual in read_only, post_ops if actual == first_output else None)
            for name, actual in visible.items()
        )

        template = locate(stage.template, module)
        constants = tuple((name, value, literal(value)) for name, value in stage.constants.items())
        body = render_body(template, constants, kinds, self.device)
        global_size, local_size = stage.work_sizes
        source = render(
            body,
            _entry_name(self.name, template.name),
            tuple(Arrangement.of(descs[name]) for name in body.by_coordinates),
            tuple((name, number.dtype) for name, number in typed_numbers.items()),
            local_size,
            self.device,
        )
        if post_ops and any(kind.post_ops and kind.name in source.names_in_template for kind in kinds):
            self.applies_post_ops = False
        scalars = tuple(
            typed_numbers[name].item() if name in numbers else argument_value(name, descs) for name in source.scalars
        )
        return Launch(source, tuple(visible[name] for name in source.buffers), scalars, global_size, local_size)

    @staticmethod
    def _touched(launches: Iterable[Launch]) -> set[str]:
        return {buffer for launch in launches for buffer in launch.buffers}


def _joined(sources: Iterable[Source]) -> str:
    return "\n".join(f"// ---- {source.entry} ----\n{source.text}" for source in sources)


@functools.lru_cache(maxsize=1024)
def _entry_name(kernel: str, template: str) -> str:
    """Names a stage in profiles and dumps: the kernel's name, then the template's."""
    stem = template.replace("\\", "/").rpartition("/")[2].partition(".")[0]
    return kernel if kernel.endswith(stem) or not (stem.isascii() and stem.isidentifier()) else f"{kernel}__{stem}"
