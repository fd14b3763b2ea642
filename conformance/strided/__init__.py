"""Calls of the strided tiler as cases. conformance.strided.oracle describes their fields."""
