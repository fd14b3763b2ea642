"""The operators that rank, and the detectors that are built on them.

The operators' oracle is part of the operator set's, in ops/oracle/.
"""
