"""The operations that use shared or tensor memory, or synchronise, as actions of a schedule.

A sync that an operation's own lowering holds is made here; the others are operations by now.
tests/triton_kernels/test_lowering.py holds each of the first kind to the compiler.
"""

from collections.abc import Callable

from tessera.schedule._paths import WARPGROUP_WARPS
from tessera.schedule._triton._ir import Operation, Value
from tessera.schedule._triton._needs import FORK, WGMMA, WGMMA_WAIT
from tessera.schedule._triton._run import Product, Run
from tessera.schedule._triton._trace import Deed
from tessera.schedule._triton._vocabulary import ATOMICS

Effect = Callable[[Run, Operation], None]
EFFECTS: dict[str, Effect] = {}
_ASYNCHRONOUS = (("asynchronous", True),)
_ACQUIRING, _RELEASING = (2, 4), (3, 4)  # values of an atomic's `sem`
_TENSOR_QUEUES = ("tensor_load", "tensor_store")  # by the `kind` of a tmem_wait


def _effect(*names: str) -> Callable[[Effect], Effect]:
    def register(effect: Effect) -> Effect:
        EFFECTS.update(dict.fromkeys(names, effect))
        return effect

    return register


def _written(op: Operation) -> list[Value]:
    return op.views or op.results[:1]


def use_scratch(run: Run, op: Operation) -> None:
    if not (view := run.declared.scratch.get(op)):
        return
    run.trace.add(Deed("compute", op, writes=(view,)))
    if not (op.facts.within_warps or op.name in (FORK, "ttng.tensormap_create")):
        run.sync(op)
        run.trace.add(Deed("compute", op, reads=(view,)))


@_effect("ttg.barrier", "gpu.barrier", "ttng.tensormap_fenceproxy_acquire")
def _sync(run: Run, op: Operation) -> None:
    run.sync(op)


@_effect(*ATOMICS)
def _atomic(run: Run, op: Operation) -> None:
    if op.attributes["sem"] in _RELEASING:
        run.sync(op)
    if op in run.declared.scratch:
        use_scratch(run, op)
    elif op.attributes["sem"] in _ACQUIRING or op.name == "tt.atomic_poll":
        run.sync(op)


@_effect("ttg.local_load", "ttg.local_gather", "ttng.clc_load_result")
def _read(run: Run, op: Operation) -> None:
    run.access("compute", op, (), op.views, [])


@_effect("ttg.local_alloc", "ttg.local_store", "ttg.local_scatter")
def _write(run: Run, op: Operation) -> None:
    run.access("compute", op, (), [], _written(op))


@_effect("ttg.local_atomic_scatter_rmw")
def _update(run: Run, op: Operation) -> None:
    run.access("compute", op, (), op.views, op.views)
    use_scratch(run, op)


@_effect("ttng.fence_async_shared")
def _fence(run: Run, op: Operation) -> None:
    run.do("fence", op, (("space", "shared"),))


@_effect("ttg.async_copy_global_to_local")
def _copy(run: Run, op: Operation) -> None:
    """A masked element is still written, with zeros."""
    run.access("load", op, _ASYNCHRONOUS, [], op.views)


@_effect("ttg.async_commit_group")
def _commit_copies(run: Run, op: Operation) -> None:
    run.do("commit", op, (("queue", "load"),))


@_effect("ttg.async_wait")
def _await_copies(run: Run, op: Operation) -> None:
    run.do("wait_async", op, (("pending", op.attributes["num"]), ("queue", "load")))


@_effect("ttng.async_copy_mbarrier_arrive")
def _arrive_after_copies(run: Run, op: Operation) -> None:
    """Each thread arrives. Unless it is told not to, it first adds one to what the phase lacks."""
    if run.trace.issued > run.trace.completed or run.trace.has_multiplied:
        run.gap(op, "this arrival is taken to wait for the role's matrix instructions too")
    count = () if op.attributes.get("noIncrement") else (("count", 0),)
    run.signal("arrive", op, op.operands[0], (*_ASYNCHRONOUS, *count))


@_effect("ttng.init_barrier")
def _initialise(run: Run, op: Operation) -> None:
    run.initialise(op)


@_effect("ttng.inval_barrier")
def _invalidate(run: Run, op: Operation) -> None:
    run.invalidate(op)


@_effect("ttng.arrive_barrier", "ttng.barrier_expect")
def _arrive(run: Run, op: Operation) -> None:
    run.sync(op)
    if run.holds(op, op.predicates):
        count, size = op.attributes.get("count", 1), op.attributes.get("size")
        options = ("elected", True), ("count", None if count == 1 else count), ("bytes", size)
        run.signal("arrive", op, op.operands[0], options)


@_effect("ttng.wait_barrier")
def _wait(run: Run, op: Operation) -> None:
    if run.holds(op, op.predicates):
        parity = run.numbers.parity(op, run.values[op.operands[1]])
        run.signal("wait", op, op.operands[0], (), parity)


@_effect("ttng.async_tma_copy_global_to_local", "ttng.async_tma_gather", "ttng.clc_try_cancel")
def _bulk_load(run: Run, op: Operation) -> None:
    if run.holds(op, op.predicates):
        barrier, written = op.views[:: -1 if op.name == "ttng.clc_try_cancel" else 1]
        run.access("load", op, (), [], [written], barrier)


@_effect("ttng.async_tma_copy_local_to_global", "ttng.async_tma_reduce", "ttng.async_tma_scatter")
def _bulk_store(run: Run, op: Operation) -> None:
    run.access("store", op, _ASYNCHRONOUS, op.views, [])
    run.do("commit", op, (("queue", "store"),))


@_effect("ttng.async_tma_store_wait")
def _await_stores(run: Run, op: Operation) -> None:
    run.do("wait_async", op, (("pending", op.attributes["pendings"]), ("queue", "store")))


def _complete_wgmmas(run: Run, op: Operation, pending: int) -> None:
    run.do("wait_async", op, (("pending", pending), ("queue", "compute")))
    run.trace.completed = max(run.trace.completed, run.trace.issued - pending)


@_effect(WGMMA)
def _wgmma(run: Run, op: Operation) -> None:
    run.access("compute", op, _ASYNCHRONOUS, op.views, [])
    run.do("commit", op, (("queue", "compute"),))
    run.trace.issued += 1
    run.values[op.results[0]] = Product(run.trace.issued, op)
    if not op.attributes.get("isAsync"):
        _complete_wgmmas(run, op, 0)


@_effect(WGMMA_WAIT)
def _await_wgmmas(run: Run, op: Operation) -> None:
    _complete_wgmmas(run, op, op.attributes["pendings"])
    if len(run.trace.party.warps) > WARPGROUP_WARPS and not op.attributes.get("warpGroupLocal"):
        run.sync(op)
    run.values.update(zip(op.results, [run.values.get(it) for it in op.operands], strict=True))


def use_products(run: Run, op: Operation, used: list[Value]) -> None:
    for product in map(run.values.get, used):
        if isinstance(product, Product) and product.number > run.trace.completed:
            name, line = product.op.variable or "the result", product.op.where.line
            deed = f"uses {name} while the wgmma of line {line} may still be writing it"
            run.find("missing_wait", op, deed, meaningless=False)


@_effect("ttng.tmem_load")
def _tensor_load(run: Run, op: Operation) -> None:
    run.access("store", op, _ASYNCHRONOUS, op.views, [])


@_effect("ttng.tmem_store", "ttng.tmem_alloc")
def _tensor_store(run: Run, op: Operation) -> None:
    if run.holds(op, op.predicates):
        run.access("load", op, _ASYNCHRONOUS, [], _written(op))


@_effect("ttng.tmem_wait")
def _await_tensor_memory(run: Run, op: Operation) -> None:
    run.do("wait_async", op, (("queue", _TENSOR_QUEUES[op.attributes["kind"]]),))


@_effect("ttng.tmem_copy")
def _tensor_copy(run: Run, op: Operation) -> None:
    run.trace.has_multiplied = True
    run.access("load", op, _ASYNCHRONOUS, op.operands[:1], op.operands[1:2])


@_effect("ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled")
def _tcgen05(run: Run, op: Operation) -> None:
    """It is asynchronous whatever its attribute says, which only earlier passes read."""
    *operands, happens, barriers, predicates = op.groups
    if barriers:
        run.sync(op)
    if not run.holds(op, happens):
        return
    a, b, total, *scales = (it for group in operands for it in group if it.is_view)
    run.trace.has_multiplied = True
    run.access("compute", op, _ASYNCHRONOUS, [a, b, *scales], [total])
    for barrier, predicate in zip(barriers, predicates, strict=True):
        if run.holds(op, [predicate]):
            run.signal("tensor_commit", op, barrier, ())


@_effect("ttng.tc_gen5_commit")
def _commit_tcgen05(run: Run, op: Operation) -> None:
    run.sync(op)
    if run.holds(op, op.predicates):
        run.signal("tensor_commit", op, op.operands[0], ())
