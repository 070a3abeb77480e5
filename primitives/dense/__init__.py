"""Primitives for convolutions and matrix products."""

from .attention import AttentionParams
from .convolution import ConvolutionParams
from .deconvolution import DeconvolutionParams
from .excitation import ExcitationParams
from .matmul import MatmulParams
from .separable_convolution import SeparableConvolutionParams

__all__ = [
    "AttentionParams",
    "ConvolutionParams",
    "DeconvolutionParams",
    "ExcitationParams",
    "MatmulParams",
    "SeparableConvolutionParams",
]
