"""Graphs with extents, as cases of conformance.ops.

Such a case also has `runs`. For each step, that has the `extents` to set, one for each that is no
total, and may have `back`: the rows by which each total is rewound first, as far as it goes.
"""
