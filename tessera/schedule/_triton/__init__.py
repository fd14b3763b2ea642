"""Reads a compiled Triton or Gluon kernel as a schedule. See docs/triton.md.

_compiler, _signature   Python source to TTGIR, with no GPU
_passes, _ir, _places   TTGIR, with the compiler's own barriers, as plain data
_flow, _needs           its loops, and the operations that matter
_interpreter            runs those for one launch, with `_numbers` and `_operations`
_search, _arguments     every launch that the arguments allow
_rolling, _writer       the launches as a schedule
"""

from tessera.schedule._triton._compiler import assume_gpu
from tessera.schedule._triton._front import assert_proved, compile_triton, from_triton

__all__ = ["assert_proved", "assume_gpu", "compile_triton", "from_triton"]
