"""Ranking a primitive's kernels for some params and a device, and explaining the ranking."""

import functools
import logging
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from ..codegen.kernel import AnyKernel, KernelLike, Priority
from ..codegen.recipe import Recipe
from ..core import settings
from ..core.device_info import DeviceInfo
from ..core.errors import InputError, NoKernelError, RegistrationError
from ..core.params import FusedParams, Params
from ..core.tensor import TensorDesc
from .registry import Registry, current_registry, registry_for
from .tuning_store import find_tuned

logger = logging.getLogger("kernel_selector")


@dataclass(frozen=True)
class Candidate:
    """A kernel that can run the params."""

    kernel: AnyKernel
    priority: Priority

    @property
    def name(self) -> str:
        return self.kernel.name


@dataclass(frozen=True)
class Rejection:
    """A kernel that cannot, with every reason."""

    name: str
    reasons: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name}: {'; '.join(self.reasons)}"


@dataclass(frozen=True)
class Selection:
    """The ranking, best first. Print it to see why each kernel stands where it does."""

    params: Params
    device: DeviceInfo
    candidates: tuple[Candidate, ...]
    rejected: tuple[Rejection, ...]
    override: str | None = None
    """Why the best kernel won regardless of priority: it was forced, or tuned."""

    @property
    def best(self) -> Candidate:
        return self.candidates[0]

    @property
    def source(self) -> str:
        """The best kernel's launch sizes, and the OpenCL C of its stages. Nothing is compiled."""
        recipe = recipe_of(self.best.kernel, self.params, self.device)
        return f"{recipe.launch_sizes}\n{recipe.text}"

    @property
    def is_forced(self) -> bool:
        return bool(self.override and self.override.startswith("forced"))

    def __str__(self) -> str:
        rows = [("*", self.best.name, self._verdict(self.best))]
        rows += [(" ", each.name, self._verdict(each)) for each in self.candidates[1:]]
        rows += [("x", each.name, f"rejected: {'; '.join(each.reasons)}") for each in self.rejected]
        width = max(len(name) for _, name, _ in rows)
        table = (f"  {mark} {name:<{width}}  {verdict}" for mark, name, verdict in rows)
        return "\n".join([f"{self.params} on {self.device}", *table])

    def _verdict(self, candidate: Candidate) -> str:
        best, level = self.best, f"priority {candidate.priority.name}"
        if candidate is best:
            return f"selected: {self.override}" if self.override else f"selected: {level}, the highest"
        if self.override:
            return f"{level}; lost because {best.name} was {self.override.split()[0]}"
        if candidate.priority == best.priority:
            return f"{level}; lost the tie, which goes by name"
        return f"{level}; lost to {best.priority.name}"


def unfit_reasons(
    kernel: AnyKernel, params: Params, device: DeviceInfo, tensors: Mapping[str, TensorDesc] | None = None
) -> tuple[str, ...]:
    """Every reason why a kernel cannot run the params on the device."""
    if not isinstance(params, kernel.params_type):
        return (f"it implements {kernel.params_type.primitive}, not {params.primitive}",)
    own = kernel.unsupported(params, device) or ()
    reasons = (
        *_declared_limits(kernel, params, tensors or params.tensors(), device),
        *([own] if isinstance(own, str) else own),
    )
    # A kernel that declares nothing is trusted with an activation as long as it never names its output's pointer.
    if not (reasons or kernel.post_ops) and params.fused and not recipe_of(kernel, params, device).applies_post_ops:
        return ("it would ignore the activation: it writes its output without the STORE macros",)
    return reasons


def _declared_limits(
    kernel: AnyKernel, params: Params, tensors: Mapping[str, TensorDesc], device: DeviceInfo
) -> Iterator[str]:
    for place, (name, desc) in enumerate(tensors.items()):
        if place == 0 and kernel.dtypes is not None and desc.dtype not in kernel.dtypes:
            yield f"{name} is {desc.dtype}, but it takes {', '.join(kernel.dtypes)}"
        if desc.layout not in (layouts := kernel.layouts_of(name)):
            yield f"{name} has layout {desc.layout}, but it takes {', '.join(layouts)}"
        if desc.padding and not kernel.takes_padding(name):
            yield f"{name} has padding {desc.padding}, but it takes none"
        if desc.dtype == "f64" and kernel.needs_fp64 and not device.has_fp64:
            yield f"{name} is f64, but the device has no fp64"
    if params.placement and not kernel.placement and params.placed_outputs() != params.outputs():
        yield f"the result is placed at {params.placement}, but it does not declare `placement`"
    if isinstance(params, FusedParams) and params.post_ops and not kernel.post_ops:
        yield "there are post-ops, but it does not declare `post_ops`"


def recipe_of(kernel: AnyKernel, params: Params, device: DeviceInfo) -> Recipe:
    """The kernel's launches, with those of the kernels selected for its steps."""
    return Recipe.of(kernel, params, device, recipe_for_step)


def recipe_for_step(params: Params, device: DeviceInfo) -> Recipe:
    """Selected as for a call, except that a kernel forced by the environment, which may not fit, is not."""
    state = (settings.epoch, *map(os.environ.get, settings.SELECTING))
    try:
        hash(params)
    except TypeError:  # an attribute is a list, say
        return _recipe_for_step.__wrapped__(params, device, registry_for(type(params)), state)
    return _recipe_for_step(params, device, registry_for(type(params)), state)


@functools.lru_cache(maxsize=256)
def _recipe_for_step(params: Params, device: DeviceInfo, registry: Registry, _state: Hashable) -> Recipe:
    """A step often stays the same while its owner changes, as a map's reorder does for each new number of ROIs."""
    return recipe_of(rank(params, device, registry=registry, forcible=False).best.kernel, params, device)


def rank(
    params: Params,
    device: DeviceInfo,
    kernel: KernelLike | None = None,
    deny: Iterable[str] = (),
    registry: Registry | None = None,
    tuned: bool = True,
    forcible: bool = True,
) -> Selection:
    """Rank by support, then force, then a tuning result, then priority, then name."""
    if not isinstance(params, Params):
        raise InputError(f"params must be a params model such as ReduceParams, got {params!r}")
    registry = registry or current_registry()
    denied = {registry.kernel(name).name: f"denied by {settings.DENY}" for name in settings.names(settings.DENY)}
    denied |= {registry.kernel(name).name: "denied by deny=" for name in ([deny] if isinstance(deny, str) else deny)}
    forced = None if kernel is None else registry.kernel(kernel)
    if forcible and not forced:
        forced = _forced_by_environment(params, registry)
    kernels = {each.name: each() for each in registry.kernels(type(params))}
    if forced:
        kernels[forced.name] = forced

    candidates, rejected, tensors = [], [], params.tensors()
    for name, each in kernels.items():
        reasons = unfit_reasons(each, params, device, tensors) + ((denied[name],) if name in denied else ())
        if reasons:
            rejected.append(Rejection(name, reasons))
        else:
            candidates.append(_candidate(each, params, device))
    candidates.sort(key=lambda each: (-each.priority, each.name))

    fit = {each.name: each.kernel for each in candidates}
    if not fit or (forced and forced.name not in fit):
        subject = f"the forced kernel {forced.name} cannot" if forced else "no kernel can"
        lines = [*map(str, rejected), *(f"{name}: fits" for name in fit)] or ["none is registered"]
        raise NoKernelError("\n  ".join([f"{subject} run {params} on {device}", *lines]))

    winner, override = None, None
    if forced:
        winner, override = forced, f"forced by {settings.FORCE if kernel is None else 'kernel='}"
    elif (
        tuned and (found := find_tuned(params, device, fit, recipe_of)) and not unfit_reasons(found[0], params, device)
    ):
        winner, override = found
    if winner:
        others = [each for each in candidates if each.name != winner.name]
        candidates = [_candidate(winner, params, device), *others]
    selection = Selection(params, device, tuple(candidates), tuple(rejected), override)
    logger.info("%s", selection)
    return selection


def _candidate(kernel: AnyKernel, params: Params, device: DeviceInfo) -> Candidate:
    priority = kernel.priority(params, device)
    if not (isinstance(priority, int) and Priority.LAST_RESORT <= priority <= Priority.PREFERRED):
        raise RegistrationError(f"{kernel.name}: priority must return a ks.Priority, got {priority!r}")
    return Candidate(kernel, Priority(priority))


def _forced_by_environment(params: Params, registry: Registry) -> AnyKernel | None:
    named = [registry.kernel(name) for name in dict.fromkeys(settings.names(settings.FORCE))]
    relevant = [kernel for kernel in named if isinstance(params, kernel.params_type)]
    if len(relevant) > 1:
        names = ", ".join(kernel.name for kernel in relevant)
        raise InputError(f"{settings.FORCE} may name one kernel of {params.primitive}, but it names {names}")
    return relevant[0] if relevant else None
