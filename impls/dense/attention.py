"""`attention` as the layers that it consists of."""

from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector.primitives import AttentionParams, ElementwiseParams, ReorderParams, SoftmaxParams
from kernel_selector.primitives.dense.attention import NAN_TO_ZERO

from ..common import Reference


@ks.register
class AttentionRef(Reference[AttentionParams]):
    """One layer after another, in f32, each with the best kernel for it."""

    name = "attention_ref"
    placement = True

    def stages(self, params: AttentionParams, device: ks.DeviceInfo) -> Iterator[ks.Step]:
        scoring, mixing = params.products("f32")
        yield ks.Step(ReorderParams(input=params.query, dtype="f32"), {"input": "query", "output": "widened"})
        yield ks.Step(ReorderParams(input=params.key), {"input": "key", "output": "plain_key"})
        yield ks.Step(scoring, {"a": "widened", "b": "plain_key", "post_inputs0": "mask", "output": "scores"})
        yield ks.Step(SoftmaxParams(input=mixing.a), {"input": "scores", "output": (weights := "weights")})
        if params.nan_to_zero:
            cleaning = ElementwiseParams(operands=(mixing.a,), expression=NAN_TO_ZERO)
            yield ks.Step(cleaning, {"operands0": weights, "output": (weights := "scores")})
        yield ks.Step(mixing, {"a": weights, "b": "value", "output": "means"})
        narrowing = ReorderParams(input=mixing.output, dtype=params.query.dtype, placement=params.placement)
        yield ks.Step(narrowing, {"input": "means"})
