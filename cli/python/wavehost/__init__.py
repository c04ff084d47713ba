"""Runs HIP and Triton kernels on a virtual AMD GPU."""

from ._activation import activate
from ._installation import rocm_path
from ._memory import sharing

__all__ = ["activate", "rocm_path", "sharing"]
