"""`Params`: the base class that defines a primitive."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from .activation import Activation
from .dtypes import FLOAT_TYPES, DType, HostArray, convert, for_arithmetic
from .errors import InputError, describe, did_you_mean
from .expression import Expression, Formula, formula_of, renamed
from .generate import Draw, Values
from .post_ops import last_value
from .tensor import TensorDesc

Role: TypeAlias = Literal["copy", "elementwise", "concat"]
Arity: TypeAlias = Literal["one", "optional", "many"]

POST_INPUTS = "post_inputs"
_ARITIES: list[tuple[Any, Arity]] = [
    (TensorDesc, "one"),
    (TensorDesc | None, "optional"),
    (tuple[TensorDesc, ...], "many"),
]
_TOLERANCES: dict[DType, tuple[float, float]] = {
    "f16": (2e-3, 1e-4),
    "f32": (1e-5, 1e-5),
    "f64": (1e-12, 1e-12),
}
_ERROR_PER_MAGNITUDE = 16 * float(np.finfo(np.float32).eps)
"""Of a sum in f32, in any order, relative to the sum of its terms' magnitudes."""


class Params(BaseModel):
    """What to compute. A subclass is a primitive.

    Its inputs are, in order, the fields of type `TensorDesc`, `TensorDesc | None` and `tuple[TensorDesc, ...]`.
    Its other fields are the attributes.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        ser_json_inf_nan="constants",
    )

    primitive: ClassVar[str]
    """The primitive's name. Its kernels' names start with it."""
    role: ClassVar[Role | None] = None
    """What the framework may use the primitive for, without knowing its name."""
    results_on_device: ClassVar[bool] = False
    """Whether host inputs, too, give device arrays, as they do whenever an output is not dense."""
    sums_products: ClassVar[bool] = False
    """Whether each result is a sum of products of the inputs, as in a convolution. That sets the tolerance."""
    multilinear: ClassVar[bool] = False
    """Whether the result is linear in each input. A network makes an input's factor or offset a post-op."""
    channel_weights: ClassVar[tuple[str, str] | None] = None
    """The fields of a weight whose first axis, and of an optional bias whose only axis, is the result's axis 1.
    A network folds a batch norm into them."""
    input_names: ClassVar[tuple[str, ...]] = ()
    """The fields that hold the primitive's own inputs."""
    arities: ClassVar[dict[str, Arity]] = {}
    """How many tensors each of those holds."""
    has_varying_inputs: ClassVar[bool] = False

    constant_inputs: tuple[str, ...] = ()
    """The inputs that are the same in every call, so that a kernel can pack them once."""
    placement: TensorDesc | None = None
    """Where the first output lies in its buffer, if not as `outputs` says."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        cls.arities = {
            name: arity
            for name, field in cls.model_fields.items()
            for annotation, arity in _ARITIES
            if field.annotation == annotation and name not in ("placement", POST_INPUTS)
        }
        cls.input_names = tuple(cls.arities)
        cls.has_varying_inputs = any(arity != "one" for arity in cls.arities.values())

    @model_validator(mode="after")
    def _validate(self) -> Self:
        self.check()
        outputs = self.outputs()  # an output past the size limit is refused here, too
        if self.placement and self.placement.plain() != (first := next(iter(outputs.values())).plain()):
            raise ValueError(f"placement must have the result's shape and type, {first}, got {self.placement}")
        if self.constant_inputs and not set(self.constant_inputs) <= self.inputs().keys():
            raise ValueError(f"the constants {list(self.constant_inputs)} must be among {list(self.inputs())}")
        return self

    def check(self) -> None:
        """Raise `ValueError` if the fields do not fit together."""

    def expect_shape(self, name: str, *pattern: int | str) -> None:
        """For `check`: an input must have this shape.

        A string only labels a size in the message, and binds nothing: for sizes that must agree, pass the number,
        as in `self.expect_shape("scores", self.boxes.shape[0])`.
        """
        shape = getattr(self, name).shape
        if len(shape) != len(pattern) or any(n != p for n, p in zip(shape, pattern, strict=True) if isinstance(p, int)):
            wanted = str(pattern).replace("'", "")
            raise ValueError(f"{name} must have the shape {wanted}, got {shape}")

    def expect_type(self, name: str, allowed: Sequence[DType]) -> None:
        """For `check`: an input must have one of these types."""
        if (desc := getattr(self, name)).dtype not in allowed:
            raise ValueError(f"{name} must be of type {', '.join(allowed)}, got {desc.dtype} ({desc.numpy_dtype})")

    @abstractmethod
    def outputs(self) -> Mapping[str, TensorDesc]:
        """The results, in order, under the names that templates use."""

    @abstractmethod
    def reference(self, *inputs: Any, **named: Any) -> HostArray | Sequence[HostArray]:
        """Compute the results with NumPy. f16 inputs arrive as f32, and results are rounded afterwards.

        It gets an argument for each input field: an array, `None`, or a list of arrays.
        """

    @classmethod
    def samples(cls) -> Mapping[str, Self]:
        """Named cases that every kernel is checked on, if it supports them."""
        return {}

    @classmethod
    def generate(cls, draw: Draw) -> Self | None:
        """Draw random params for a check. Invalid ones are drawn again."""
        return None

    def make_inputs(self, values: Values) -> Sequence[HostArray]:
        """Data for checking and tuning, an array per tensor. Override it if an input needs particular values."""
        return [values.tensor(desc) for desc in self.own_inputs().values()]

    def tolerance(self, output: TensorDesc, inputs: Sequence[HostArray]) -> tuple[float, float | HostArray]:
        """The relative and absolute error allowed in an output. Integers must be equal."""
        rtol, atol = _TOLERANCES.get(output.dtype, (0.0, 0.0))
        if self.sums_products and output.dtype in ("f16", "f32"):
            magnitudes = self.raw_results([np.abs(np.nan_to_num(x, posinf=0, neginf=0)) for x in inputs])[0]
            return rtol, atol + _ERROR_PER_MAGNITUDE * np.abs(magnitudes)
        return rtol, atol

    def work(self) -> int:
        """Roughly the steps that the results take, such as multiply-adds. Generated cases keep to a budget of it."""
        sizes = sorted(desc.size for desc in self.tensors().values())
        # The three sizes of a matrix product multiply to the square of its multiply-adds.
        return max(sum(sizes), math.isqrt(math.prod(sizes[-3:])) if self.sums_products else 0)

    def feature_axes(self) -> Mapping[str, int]:
        """If each feature of the result has weights of its own: the features' axis in the result and in each weight.

        A network then joins layers that differ only in those.
        """
        return {}

    @classmethod
    def joining(cls, chain: Sequence["Params"]) -> Self | None:
        """Params that do the work of two to four layers, each of which has the one before as its first input.

        Their inputs are the first layer's own, the further ones of each other, and then the tensors of all post-ops.
        A network uses them if their kernel's priority is as high as that of every layer.
        """
        return None

    def tuning_key(self) -> str | None:
        """Params with equal keys share a tuning result. By default, those whose sizes round alike do."""
        return None

    @classmethod
    def host_type(cls, name: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """The type that a host array given for this input is converted to."""
        return dtype

    def check_host_input(self, name: str, array: HostArray) -> None:
        """Raise `InputError` for bad values in a host array. Device arrays are never read."""

    @classmethod
    def create(cls, /, **fields: Any) -> Self:
        """Build the model, raising `InputError` in place of pydantic's error."""
        try:
            return cls(**fields)
        except ValidationError as error:
            unknown = [name for name in fields if name not in cls.model_fields][:1]
            hints = [f"{name} is not a field; {did_you_mean(name, cls.model_fields)}" for name in unknown]
            raise InputError(f"{cls.primitive}: {'; '.join([describe(error), *hints])}") from None

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return self.create(**{**dict(iter(self)), **changes})

    def replace_inputs(self, tensors: Mapping[str, TensorDesc], /, **changes: Any) -> Self:
        """As `replace`, for some of the tensors that `inputs` names."""
        for field in (*self.input_names, POST_INPUTS):
            value = getattr(self, field, None)
            if isinstance(value, tuple):
                changes.setdefault(field, tuple(tensors.get(*each) for each in numbered(field, value).items()))
            elif field in tensors:
                changes[field] = tensors[field]
        return self.replace(**changes)

    def own_inputs(self) -> dict[str, TensorDesc]:
        """The input tensors that are present. Those of a tuple `parts` are named `parts0`, `parts1` and so on."""
        found = {}
        for field, arity in self.arities.items():
            if (value := getattr(self, field)) is not None:
                found.update(numbered(field, value) if arity == "many" else {field: value})
        return found

    def inputs(self) -> dict[str, TensorDesc]:
        """The primitive's own input tensors, then those of its post-ops."""
        return self.own_inputs()

    def placed_outputs(self) -> dict[str, TensorDesc]:
        """The outputs as kernels must write them: with the first at its `placement`."""
        outputs = dict(self.outputs())
        return outputs | {next(iter(outputs)): self.placement} if self.placement else outputs

    def tensors(self) -> dict[str, TensorDesc]:
        """The inputs, then the outputs."""
        return {**self.inputs(), **self.placed_outputs()}

    @property
    def fused(self) -> Formula | None:
        """All that the store of the first output applies to a value."""
        return None

    def raw_results(self, inputs: Sequence[HostArray]) -> list[HostArray]:
        """What `reference` returns for the arrays of `inputs`, in the outputs' shapes."""
        arrays = map(for_arithmetic, inputs)
        arguments = [
            [*itertools.islice(arrays, len(value))] if isinstance(value, tuple) else value and next(arrays)
            for value in (getattr(self, field) for field in self.input_names)
        ]
        with np.errstate(all="ignore"):
            returned = self.reference(*arguments)
        results = returned if isinstance(returned, Sequence) else [returned]
        return [np.reshape(x, desc.shape) for x, desc in zip(results, self.outputs().values(), strict=True)]

    def apply_fused(self, result: HostArray, inputs: Sequence[HostArray]) -> HostArray:
        """The first raw result after the post-ops and the activation."""
        return self.fused.evaluate([result, *inputs[len(self.own_inputs()) :]]) if self.fused else result

    def run_reference(self, inputs: Sequence[HostArray]) -> list[HostArray]:
        """The reference's results as a kernel must store them: after post-ops, and in the outputs' types."""
        results = self.raw_results(inputs)
        results[0] = self.apply_fused(results[0], inputs)
        return [convert(x, desc.dtype) for x, desc in zip(results, self.outputs().values(), strict=True)]

    def __str__(self) -> str:
        fields = type(self).model_fields
        order = dict.fromkeys([*self.input_names, *fields])
        given = ((name, value) for name in order if (value := getattr(self, name)) != fields[name].default)
        return f"{self.primitive}({', '.join(f'{name}={_shown(value)}' for name, value in given)})"


class FusedParams(Params):
    """A primitive whose first output takes post-ops and an activation, which its store applies in that order."""

    post_ops: Expression = ()
    """An expression in which `x0` is the primitive's own result and `x1` on are the `post_inputs`, all as floats."""
    post_inputs: tuple[TensorDesc, ...] = ()
    """Further tensors, such as a residual. Each broadcasts to the result's shape."""
    activation: Activation | None = None
    """Applied to each value as it is stored."""

    @model_validator(mode="after")
    def _check_post_ops(self) -> Self:
        if self.post_ops or self.post_inputs:
            result = next(iter(self.outputs().values()))
            if not (self.post_ops and self.fused and {result.dtype, self.fused.result_type} <= set(FLOAT_TYPES)):
                raise ValueError(f"post_ops must take and give floats, got {self.post_ops} on {result}")
            for desc in self.post_inputs:
                sizes = zip(reversed(desc.shape), reversed(result.shape), strict=False)
                if desc.rank > result.rank or any(own not in (1, wanted) for own, wanted in sizes):
                    raise ValueError(f"a post-op's tensor must broadcast to {result.shape}, got {desc.shape}")
        return self

    def inputs(self) -> dict[str, TensorDesc]:
        return self.own_inputs() | numbered(POST_INPUTS, self.post_inputs)

    def followed_by(self, expression: Expression = ()) -> Expression:
        """The post-ops, the activation, and then an expression whose `x0` is their result."""
        own = self.post_ops
        if self.activation:
            own += (self.activation.operation(last_value(own)),)
        return own + renamed(expression, {"x0": last_value(own)}, len(own))

    @property
    def fused(self) -> Formula | None:
        if not (expression := self.followed_by()):
            return None
        real: DType = "f64" if next(iter(self.outputs().values())).dtype == "f64" else "f32"
        return formula_of(expression, (real,) * (1 + len(self.post_inputs)))


def numbered(field: str, items: Sequence[Any]) -> dict[str, Any]:
    """The items of a field that holds several tensors, under their names."""
    return {f"{field}{place}": item for place, item in enumerate(items)}


def _shown(value: Any) -> str:
    is_tensors = isinstance(value, tuple) and value and isinstance(value[0], TensorDesc)
    return f"[{', '.join(map(str, value))}]" if is_tensors else str(value)
