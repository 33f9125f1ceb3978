"""Describe a neural network in YAML; run it on any OpenCL device."""

from pipeline.errors import Error

__all__ = ["Error"]
