"""Gives every value a place and every layer a kernel, and adds the copies that are left to do.

Layers are taken in order. Each reads its inputs where they lie, unless its kernel needs or prefers another layout. Its
result goes straight to a concat or an output if it can, and else lies as the kernel prefers. Where the kernel has no
preference, the result lies as the inputs do, and as later layers want it if that is as cheap.
"""

from collections.abc import Iterator

from ...core.params import Params
from ...core.tensor import TensorDesc
from ...core.views import Reshape, Slice, View
from ...execution.binding import copy_params
from ...execution.packing import as_it_lies
from ...selection.registry import registry_for
from ...selection.selector import rank
from ..kernel_choice import Choice, KernelChooser, first_output, in_layout
from ..schedule import Buffer, Place, Schedule, Task, packed_like, runs_alike, same_places
from ..topology import Layer, Topology, Value
from .write_in_place import Destinations

_FEW_ELEMENTS = 2**14
"""Writing this many elements out of order costs less than a launch to reorder them."""
_MUCH_LARGER = 2


def choose_layouts(topology: Topology, chooser: KernelChooser, optimize: bool) -> Schedule:
    """Without `optimize`, every result is dense in a buffer of its own."""
    placer = _Placer(topology, chooser, optimize)
    for layer in topology.layers:
        if isinstance(layer.op, View):
            placer.add_view(layer, layer.op)
        elif layer in placer.destinations.concats:
            placer.add_concat(layer)
        else:
            placer.add_layer(layer)
    for value, output in zip(topology.outputs, placer.schedule.outputs, strict=True):
        placer.copy(placer.place_of(value), output, "output")
    return placer.schedule


def _own_buffer(desc: TensorDesc) -> Place:
    return Place(Buffer(desc.nbytes), desc)


class _Placer:
    def __init__(self, topology: Topology, chooser: KernelChooser, optimize: bool) -> None:
        inputs, outputs = (
            [_own_buffer(each.desc) for each in values] for values in (topology.inputs, topology.outputs)
        )
        self.schedule = Schedule(inputs, outputs)
        self.destinations = Destinations(topology, outputs)
        self._chooser, self._optimize, self._readers = chooser, optimize, topology.readers()
        self._outputs = set(topology.outputs)
        self._places = dict(zip(topology.inputs, inputs, strict=True))
        self._copies: dict[tuple[Value, TensorDesc], Place] = {}
        self._wanted: dict[Value, TensorDesc | None] = {}

    def place_of(self, value: Value) -> Place:
        if not value.constant:
            return self._places[value]
        desc = as_it_lies(value.desc, value.constant.values.strides, value.desc.itemsize)
        return Place(Buffer(desc.nbytes, value.constant), desc)

    def copy(self, source: Place, target: Place, name: str) -> None:
        if source.buffer is not target.buffer or not same_places(source.desc, target.desc):
            self._add_task(copy_params(source.desc, target.desc), [source], [target], name)

    def add_view(self, layer: Layer, view: View) -> None:
        [value], [result] = layer.inputs, layer.outputs
        source = self.place_of(value)
        desc = view.as_padding(source.desc) if isinstance(view, Slice) else view.of(source.desc)
        if not desc:
            target = None
            if isinstance(view, Reshape) and self._optimize:
                wanted = self._wanted_by_readers(result)
                target = self.destinations.find(result, result.desc) or (_own_buffer(wanted) if wanted else None)
            if target and (before := Reshape(value.desc.shape).of(target.desc)):
                self.copy(source, Place(target.buffer, before), layer.name)
                source, desc = target, target.desc
            else:
                source = self._laid_out(value, value.desc, layer.name)
                desc = view.of(source.desc)
        assert desc
        self._places[result] = Place(source.buffer, desc)

    def add_concat(self, layer: Layer) -> None:
        """Copy the parts that were not written in place. If none was, the concat's own kernel takes fewer launches."""
        whole = self.destinations.concats[layer]
        if not any(self.place_of(value).buffer is whole.buffer for value in layer.inputs):
            self.add_layer(layer)
            return
        for value, slot in zip(layer.inputs, self.destinations.slots(layer, whole.desc), strict=True):
            self.copy(self.place_of(value), slot, layer.name)
        self._places[layer.outputs[0]] = whole

    def add_layer(self, layer: Layer) -> None:
        values = dict(zip(layer.params.inputs(), layer.inputs, strict=True))
        given = {name: self.place_of(value).desc for name, value in values.items()}
        constants = tuple(name for name, value in values.items() if value.constant)
        if self._optimize and self._grows_into_an_output(layer):
            given |= {name: value.desc for name, value in values.items() if not value.constant}
        choice = self._chooser.best(layer.params.replace_inputs(given, constant_inputs=constants), layer.kernel)
        params, first = choice.params, _own_buffer(first_output(choice.params)[1])
        for place in self._better_places(layer, choice) if self._optimize else ():
            placed = choice.params.replace_inputs(self._constants_like(place.desc, choice.params), placement=place.desc)
            if (found := self._chooser.as_given(placed, layer.kernel)) and found.tier >= choice.tier:
                params, first = placed, place
                break
            if same_places(place.desc, first.desc):  # a kernel need not know that it writes an output
                first = Place(place.buffer, first.desc)
                break
        inputs = [self._laid_out(values[name], desc, layer.name) for name, desc in params.inputs().items()]
        outputs = [first]
        for value, desc in [*zip(layer.outputs, params.outputs().values(), strict=True)][1:]:
            found_place = self.destinations.find(value, desc) if self._optimize else None
            outputs.append(found_place if found_place and found_place.desc == desc else _own_buffer(desc))
        self._places.update(zip(layer.outputs, outputs, strict=True))
        self._add_task(params, inputs, outputs, layer.name, layer)

    def _grows_into_an_output(self, layer: Layer) -> bool:
        """Then its inputs are the cheaper ones to reorder, as before the last resize of a segmentation."""
        result = layer.outputs[0]
        grows = result.desc.size > _MUCH_LARGER * sum(value.desc.size for value in layer.inputs)
        return grows and result.desc.size > _FEW_ELEMENTS and result in self._outputs and not layer.params.sums_products

    def _better_places(self, layer: Layer, choice: Choice) -> Iterator[Place]:
        """Places for the first result, best first."""
        [result, *_], (name, natural) = layer.outputs, first_output(choice.params)
        is_free = choice.kernel.placement and name not in choice.kernel.preferred_layouts(
            choice.params, self._chooser.device
        )
        is_cheap = is_free and result.desc.size <= _FEW_ELEMENTS and not choice.params.sums_products
        if is_free and not choice.params.placement:
            natural = self._natural(result, choice.params, is_cheap)
        reorders_anyway = layer.has_role("elementwise") and len(self._readers[result]) <= 1  # as a copy would
        if destination := self.destinations.find(result, natural, is_cheap or (is_free and reorders_anyway)):
            yield Place(destination.buffer, _relabelled(destination.desc, natural))
        if is_free and (turned := self.destinations.ready_to_reshape(result, natural)):
            yield _own_buffer(turned)
        if natural != first_output(choice.params)[1]:
            yield _own_buffer(natural)

    def _natural(self, result: Value, params: Params, is_cheap: bool) -> TensorDesc:
        """In the order of the largest input, or in the wanted one if an input has that too."""
        inputs = [] if params.sums_products else params.own_inputs().items()
        alike = [
            desc
            for name, desc in inputs
            if desc.rank == result.desc.rank and not desc.overlaps_itself and name not in params.constant_inputs
        ]
        largest = max((desc.size for desc in alike), default=0)
        orders = [packed_like(result.desc, desc) for desc in alike if desc.size == largest]
        wanted = self._wanted_by_readers(result)
        if wanted and (is_cheap or any(runs_alike(wanted, each) for each in orders)):
            return wanted
        return orders[0] if orders else result.desc

    def _wanted_by_readers(self, value: Value) -> TensorDesc | None:
        """The layout of the first reader that has a preference, looking past slices and what keeps the shape."""
        passed: list[Value] = []
        while value not in self._wanted:
            passed.append(value)
            all_readers = self._readers[value] if value.desc.rank == 4 else []
            readers = [each for each in all_readers if isinstance(each.op, Params)]
            layouts = (self._preference(reader, value) for reader in readers)
            onward = [each.outputs[0] for each in readers if each.outputs[0].desc.shape == value.desc.shape]
            onward += [each.outputs[0] for each in reversed(all_readers) if isinstance(each.op, Slice)]
            if (wanted := next(filter(None, layouts), None)) or not onward:
                self._wanted[value] = wanted
            else:
                value = onward[0]
        wanted = self._wanted[value]
        for each in passed:
            self._wanted[each] = wanted and in_layout(each.desc, wanted.layout)
        return self._wanted[passed[0]] if passed else wanted

    def _preference(self, reader: Layer, value: Value) -> TensorDesc | None:
        choice, name = (
            self._chooser.best(reader.params, reader.kernel),
            [*reader.params.inputs()][reader.inputs.index(value)],
        )
        preferred = choice.kernel.preferred_layouts(choice.params, self._chooser.device).get(name)
        layout = choice.params.inputs()[name].layout
        return in_layout(value.desc, preferred or layout) if preferred or layout != value.desc.layout else None

    @staticmethod
    def _constants_like(result: TensorDesc, params: Params) -> dict[str, TensorDesc]:
        """Constants that are read along with the result, element by element, had better lie as it does."""
        along = params.inputs().keys() - (() if params.role else params.own_inputs())
        return {
            name: packed_like(desc, result)
            for name, desc in params.inputs().items()
            if name in along and name in params.constant_inputs and desc.rank == result.rank
        }

    def _laid_out(self, value: Value, desc: TensorDesc, name: str) -> Place:
        """The value as described: where it lies, or in a copy that later readers share."""
        if value.constant:
            return Place(Buffer(desc.nbytes, value.constant), desc)
        if same_places((source := self._places[value]).desc, desc):
            return Place(source.buffer, desc)
        if (value, desc) not in self._copies:
            self._copies[value, desc] = _own_buffer(desc)
            self.copy(source, self._copies[value, desc], name and f"input of {name}")
        return self._copies[value, desc]

    def _add_task(
        self, params: Params, inputs: list[Place], outputs: list[Place], name: str, layer: Layer | None = None
    ) -> None:
        if any(place.desc.size for place in outputs):
            if not layer and inputs[0].buffer.constant:
                params = params.replace(constant_inputs=tuple(params.inputs()))
            forced, fused = (layer.kernel, layer.fused) if layer else (None, [])
            best = rank(params, self._chooser.device, forced, registry=registry_for(type(params))).best
            self.schedule.tasks.append(Task(name, params, best.kernel, best.priority, inputs, outputs, tuple(fused)))


def _relabelled(desc: TensorDesc, like: TensorDesc) -> TensorDesc:
    """Axes of one element let several layouts describe the same memory: take the one that the kernel asked for."""
    if desc.layout == like.layout or like.layout == "strided" or desc.strides is not None:
        return desc
    other = TensorDesc(**{**dict(desc), "layout": like.layout})
    return other if same_places(other, desc) and other.nbytes <= desc.nbytes else desc
