"""Finds where a value must end up, in a concat or an output, so that its layer can write it there at once."""

from ...core.tensor import TensorDesc
from ...core.views import Reshape, Transpose, View
from ..schedule import Buffer, Place, packed_like, runs_alike
from ..topology import Layer, Topology, Value

_DEEPEST = 100
"""Concats within concats that are followed. Python limits the recursion."""


class Destinations:
    def __init__(self, topology: Topology, outputs: list[Place]) -> None:
        self._readers = topology.readers()
        self._outputs = dict(zip(topology.outputs, outputs, strict=True))
        self.concats: dict[Layer, Place] = {}
        """Where each concat lies. Its first part to be placed decides that."""
        self._depth = 0

    def find(self, value: Value, natural: TensorDesc, any_order: bool = False) -> Place | None:
        """A place for a value that its layer would lay out as `natural`. It keeps that order, unless told otherwise."""
        output = self._outputs.get(value)
        if output and (any_order or runs_alike(output.desc, natural)):
            return output
        for reader in self._readers[value] if value.desc.size else ():
            place = None
            if reader.has_role("concat"):
                place = self.slots(reader, natural)[reader.inputs.index(value)]
            elif isinstance(reader.op, View):
                place = self._through_view(reader.op, reader.outputs[0], natural, any_order)
            if place and (any_order or runs_alike(place.desc, natural)):
                return place
        return None

    def ready_to_reshape(self, value: Value, natural: TensorDesc) -> TensorDesc | None:
        """If the value is only transposed and reshaped, which would take a copy: the order that needs none.

        Attention joins its heads like this. The last axis must stay last, so that the layer writes whole rows.
        """
        readers = self._readers[value]
        if len(readers) != 1 or not isinstance(view := readers[0].op, Transpose) or view.axes[-1] != natural.rank - 1:
            return None
        [turned], as_is = readers[0].outputs, view.of(natural)
        if as_is and any(isinstance(each.op, Reshape) and not each.op.of(as_is) for each in self._readers[turned]):
            return view.inverse(natural.shape).of(turned.desc) if natural.dense else None
        return None

    def slots(self, concat: Layer, like: TensorDesc) -> list[Place]:
        """The place of each part."""
        [result], start, slots = concat.outputs, 0, []
        if concat not in self.concats:
            natural = packed_like(result.desc, like)
            self._depth += 1
            found = self.find(result, natural) if self._depth < _DEEPEST else None
            self._depth -= 1
            self.concats[concat] = found or Place(Buffer(natural.nbytes), natural)
        whole, axis = self.concats[concat], concat.params.axis % result.desc.rank
        for part in concat.inputs:
            slots.append(Place(whole.buffer, whole.desc.sliced(axis, start, start := start + part.desc.shape[axis])))
        return slots

    def _through_view(self, view: View, viewed: Value, natural: TensorDesc, any_order: bool) -> Place | None:
        back, forth = view.inverse(natural.shape), view.of(natural)
        place = self.find(viewed, forth, any_order) if back and forth else None
        desc = back.of(place.desc) if back and place else None
        return Place(place.buffer, desc) if place and desc else None
