"""Reads tt-metal's C++ kernels into choreographies. See docs/tt-metal.md."""

from tessera.choreo.metal._launch import Launch

__all__ = ["Launch"]
