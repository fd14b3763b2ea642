"""Graphs lowered to choreographies. Their cases are those of conformance.ops, with a grid."""
