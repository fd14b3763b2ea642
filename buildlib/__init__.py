"""Builds libtessera. `python -m buildlib --help` describes the standalone builds."""
