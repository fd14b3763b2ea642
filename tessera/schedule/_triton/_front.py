"""What a kernel's author calls."""

from collections.abc import Mapping
from typing import Any

from tessera._explore import DEFAULT_BUDGET
from tessera._report import Report
from tessera._waivers import Waivers
from tessera.schedule._origin import Origin
from tessera.schedule._schedule import Schedule
from tessera.schedule._triton._arguments import Arguments, Grid, Values
from tessera.schedule._triton._compiler import PartlyCompiled, load_triton, target_name, to_ttgir
from tessera.schedule._triton._interpreter import ACTING
from tessera.schedule._triton._ir import Kernel, read_kernel
from tessera.schedule._triton._needs import Needs
from tessera.schedule._triton._passes import lowered
from tessera.schedule._triton._search import Search
from tessera.schedule._triton._signature import source_of
from tessera.schedule._triton._vocabulary import refuse_unknown
from tessera.schedule._triton._writer import Writer


def compile_triton(
    kernel: Any,
    target: str,
    signature: Mapping[str, Any],
    constants: Mapping[str, Any] | None = None,
    **options: Any,
) -> PartlyCompiled:
    """Compiles a Triton or Gluon kernel with no GPU, and only as far as `from_triton` reads.

    `signature` has the type of each parameter, and `options` are Triton's, such as `num_warps`.
    """
    return to_ttgir(source_of(kernel, signature, constants or {}), target, options)


def schedule_of(kernel: Kernel, args: Mapping[str, Values], grid: Grid | None) -> Schedule:
    refuse_unknown(kernel, ACTING)
    needs = Needs(kernel, ACTING)
    arguments = Arguments(kernel, needs, args, grid)
    search = Search(kernel, needs, arguments)
    writer = Writer(kernel, search.declared)
    ways = writer.ordered(list(search.ways))
    writer.write(ways)
    writer.schedule._spec.origin = Origin(
        f"Triton {load_triton().__version__}",
        target_name(kernel.capability),
        arguments.covers,
        tuple(search.ways[it] for it in ways),
        tuple(search.findings.values()),
        tuple(search.notes()),
        reads_ahead=not kernel.is_gluon,
    )
    return writer.schedule


def from_triton(
    compiled: Any, args: Mapping[str, Values] | None = None, *, grid: Grid | None = None
) -> Schedule:
    """The schedule of what `triton.compile` or `compile_triton` returns. See docs/triton.md.

    `args` gives integer arguments a value or a range, and each combination is covered. `grid` has
    the number of programs along each axis.
    """
    return schedule_of(read_kernel(lowered(compiled)), {} if args is None else args, grid)


def assert_proved(
    compiled: Any,
    args: Mapping[str, Values] | None = None,
    *,
    grid: Grid | None = None,
    budget: int = DEFAULT_BUDGET,
    waive: Waivers = (),
) -> Report:
    """Raises AssertionError with the report unless the kernel is proved on its own target."""
    __tracebackhide__ = True  # pytest shows the caller's line
    schedule = from_triton(compiled, args, grid=grid)
    target = target_name(int(compiled.metadata.target.arch))
    report = schedule.verify(target, budget=budget, waive=waive)
    if report.verdict != "proved":
        raise AssertionError(str(report))
    return report
