"""Convolution and deconvolution as matrix products, whose left operand is gathered from the image as it is needed."""

import math
from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector.primitives import ConvolutionParams, DeconvolutionParams
from kernel_selector.primitives.dense.filters import FilterParams

from ...common import divisors
from ..common import window_geometry
from .common import F, FilterKernel, vector_width
from .product import OnMatrixUnits, Operands, TiledProduct, suits_matrix_units
from .tiles import Product

_BLOCK_BYTES = (128, 64)
"""A block of channels is a cache line, or half of one."""
_MOST_PHASES = 256
"""Each phase of a deconvolution has packed weights of its own."""


def _phases(params: FilterParams) -> tuple[int, int]:
    return params.stride if isinstance(params, DeconvolutionParams) else (1, 1)


def _tap_steps(params: FilterParams) -> list[int]:
    """Along y and x, how far apart the taps of one phase are."""
    return [phases // math.gcd(phases, gap) for phases, gap in zip(_phases(params), params.dilation, strict=True)]


def _pixels(params: FilterParams) -> list[int]:
    """The most results of one phase, along y and x."""
    return list(map(ks.ceil_div, params.output_size, _phases(params)))


class ImplicitProduct(TiledProduct[F], FilterKernel[F]):
    def product(self, params: F) -> Product:
        taps = math.prod(map(ks.ceil_div, params.window, _tap_steps(params)))
        parts, rows = params.groups * math.prod(_phases(params)), params.x.shape[0] * math.prod(_pixels(params))
        return Product(parts, rows, params.group_filters, taps * params.group_channels, params.group_channels)

    def unsupported(self, params: F, device: ks.DeviceInfo) -> Iterator[str]:
        yield from super().unsupported(params, device)
        if not params.x.size:
            yield "x is empty"
        if math.prod(_phases(params)) > _MOST_PHASES:
            yield f"the product of its strides must be at most {_MOST_PHASES}, got {params.stride}"

    def channels_last_stages(self, params: F, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        x, channels, transposed = params.x, params.group_channels, isinstance(params, DeconvolutionParams)
        block_size = next((n // x.itemsize for n in _BLOCK_BYTES if channels * x.itemsize % n == 0), channels)
        (height, width), (tap_step_y, tap_step_x) = _pixels(params), _tap_steps(params)
        shared = ks.StageArgs(
            constants={
                "OPERANDS": "gpu_product/windows.cl.j2",
                "TRANSPOSED": transposed,
                "POINTWISE": params.window == (1, 1),
                "UNPADDED": params.pads == ((0, 0), (0, 0)) and not transposed,
            },
            scalars={"channels": channels, "tap_step_y": tap_step_y, "tap_step_x": tap_step_x}
            | window_geometry(params)
            | divisors(block_size=block_size, taps=math.prod(params.window), window_x=params.window[1]),
        )
        own = ks.StageArgs(
            constants={
                "A_TENSOR": "x",
                "A_WIDTH": vector_width(x, 1, channels, self.tiles[0].chunk),
                "STORE_WIDTH": vector_width(params.output, 1, params.group_filters),
                "PARTS_INTERLEAVE": True,
            },
            scalars=divisors(height=height, width=width),
        )
        return self.product_stages(params, device, Operands(shared, own, params.weight))


@ks.register
class ConvolutionGpuTiles(ImplicitProduct[ConvolutionParams]):
    """A matrix product of pixels and filters, in tiles that suit its shape."""

    name = "convolution_gpu_tiles"


@ks.register
class ConvolutionGpuMma(OnMatrixUnits[ConvolutionParams], ImplicitProduct[ConvolutionParams]):
    """A matrix product of pixels and filters, on matrix units."""

    name = "convolution_gpu_mma"


def implicit_cycles(params: ConvolutionParams, device: ks.DeviceInfo) -> float:
    """What another design must beat."""
    return (ConvolutionGpuMma() if suits_matrix_units(params, device) else ConvolutionGpuTiles()).cycles(params, device)


@ks.register
class DeconvolutionGpuTiles(ImplicitProduct[DeconvolutionParams]):
    """A matrix product for each phase of the stride, so that nothing is multiplied by an inserted zero."""

    name = "deconvolution_gpu_tiles"


@ks.register
class DeconvolutionGpuMma(OnMatrixUnits[DeconvolutionParams], ImplicitProduct[DeconvolutionParams]):
    """A matrix product for each phase of the stride, on matrix units."""

    name = "deconvolution_gpu_mma"
