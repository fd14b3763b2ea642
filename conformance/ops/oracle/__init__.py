"""The operator set, the certificate and the container, as their pages in docs/ define them.

A graph is a dict of `nodes`, `inputs`, `outputs` and the `profile` that it claims. A node is a dict
of `op`, `type` (None while open), `shape`, `operands`, `attributes` in the container's order, and a
constant's `value`. A port is a dict of `node`, `edge`, `axis`, `scale_bits` and `zero_point`.
"""
