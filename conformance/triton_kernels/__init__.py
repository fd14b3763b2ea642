"""Triton and Gluon kernels, read as schedules."""
