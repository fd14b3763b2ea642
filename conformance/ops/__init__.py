"""Graphs as cases: drafting, drawing and shrinking them, and holding Tessera to their answers.

A case has a `graph`, as conformance.ops.oracle describes it, and `steps`, each a list of inputs.
It may have `threads` to run with, a `layout` for its inputs, and the `spare` bytes by which its
declared workspace passes what it needs. An answered case also has its sealed `file`, and `expect`.
"""
