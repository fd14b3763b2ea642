"""Reads tt-metal's C++ kernels into choreographies. See docs/tt-metal.md."""
