"""A run of a choreography's JSON under the round-robin scheduler, as docs/choreography.md has it.

It takes a program that is well formed and fits its target. Integers are held as int64, and every
float type as the float32 of the same value.
"""
