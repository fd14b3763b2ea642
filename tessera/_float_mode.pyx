"""Gives Python's and numpy's arithmetic the floating-point mode in which libtessera computes."""

from tessera._engine.base.float_mode cimport FloatMode, float_mode_enter, float_mode_leave

import functools


def in_default_float_mode(function):
    """Decorates a public function whose result depends on float arithmetic."""

    @functools.wraps(function)
    def guarded(*arguments, **keywords):
        cdef FloatMode found = float_mode_enter()
        try:
            return function(*arguments, **keywords)
        finally:
            float_mode_leave(found)

    return guarded
