"""Choreographies as cases: drawing them, breaking them, and holding Tessera to their answers.

A case has a `program`, as its JSON holds it, in which every input has values of its own. It is
`sound` unless it was broken. An answered case also has `expect`.
"""
