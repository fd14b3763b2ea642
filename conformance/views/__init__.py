"""Calls of the strided tiler as cases. conformance.oracles.strided describes their fields."""
