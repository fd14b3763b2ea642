"""Machines of 32 bits: sizes that would wrap there, and what they cannot address."""
