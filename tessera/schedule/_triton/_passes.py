"""The passes after TTGIR that place memory and insert barriers, and what their bindings tell."""

import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from tessera._extras import require
from tessera._native import Refusal
from tessera.schedule._triton._compiler import SERIES, load_triton, new_context, quietly, unreadable

Bases = tuple[tuple[int, ...], ...]  # for each bit of an address, the element that it leads to
FILLER = "tessera_filler"


class Tiling(NamedTuple):
    """Where the elements of one tile lie. An address's element is the XOR of its bits' bases."""

    bases: Bases  # of the offset in shared memory, or of the column in tensor memory
    rank: int
    element_bits: int
    lanes: Bases | None = None  # in tensor memory
    replicated: bool = False  # a lane bit that leads nowhere repeats the data, and is not unused
    padding: tuple[tuple[int, int], ...] = ()  # so many elements after every so many


class Facts(NamedTuple):
    """Of one operation: what its text does not say."""

    name: str
    shape: tuple[int, ...] = ()  # of the memory descriptor that it gives
    tiling: Tiling | None = None
    within_warps: bool = False  # a change of layout in which no value leaves its warp


class Lowered(NamedTuple):
    text: str  # in MLIR's generic form
    facts: list[Facts]  # each operation after those within it
    capability: int
    is_gluon: bool


def _bases(vectors: Any) -> Bases:
    return tuple(map(tuple, vectors))


def _tiling(builder: Any, value: Any, shape: tuple[int, ...], bits: int) -> Tiling:
    layout = builder.get_gluon_layout_from_memdesc(value)
    kind = type(layout).__name__
    if kind.startswith("TensorMemory"):
        linear = builder.to_linear_layout(layout._to_ir(builder), shape[-2:])
        return Tiling(_bases(linear.cols), 2, bits, _bases(linear.rows), "Scales" in kind)
    if hasattr(layout, "offset_bases"):
        padding = _bases(getattr(layout, "interval_padding_pairs", ()))
        pairs = tuple((interval, size) for interval, size in padding)
        return Tiling(_bases(layout.offset_bases), len(layout.offset_bases[0]), bits, padding=pairs)
    rank = layout.rank if kind == "NVMMASharedLayout" else len(layout.order)
    if set(shape[-rank:]) == {1}:
        return Tiling((), rank, bits)
    linear = builder.to_linear_layout(layout._to_ir(builder), shape[-rank:])
    return Tiling(_bases(linear.offset_bases), rank, bits)


def _stays_within_warps(builder: Any, op: Any) -> bool:
    """Triton's isCvtDimSync, by which such a conversion syncs each warp and not the role."""
    linear_layout = require("triton._C.libtriton", "triton").linear_layout.LinearLayout
    sides = []
    for value in (op.get_operand(0), op.get_result(0)):
        layout, shape = builder.get_gluon_layout_from_tensor(value), value.get_shape()
        own = builder.to_linear_layout(layout._to_ir(builder), shape)
        if not all(map(any, own.warp_bases)):
            return False
        bases = [("register", own.reg_bases), ("lane", own.lane_bases), ("warp", own.warp_bases)]
        sides.append(linear_layout.from_bases(bases, [f"dim{it}" for it in range(len(shape))]))
    moves = dict(sides[1].invert_and_compose(sides[0]).bases)
    stays = moves["warp"] == [[0, 0, 1 << bit] for bit in range(len(moves["warp"]))]
    return stays and not any(it[-1] for it in moves["register"] + moves["lane"])


_WHOLE_VIEWS = (
    *("ttg.local_alloc", "ttng.tmem_alloc", "ttg.memdesc_reshape", "ttg.memdesc_reinterpret"),
)
_DESCRIPTOR = re.compile(r"!ttg\.memdesc<((?:[0-9]+x)+)(?:!tt\.ptr|[a-zA-Z]+([0-9]+))")


def _facts(builder: Any, op: Any) -> Facts:
    name = op.get_name()
    if name == "ttg.convert_layout" and op.get_int_attr("allocation.offset") is not None:
        return Facts(name, within_warps=_stays_within_warps(builder, op))
    match = op.get_num_results() and _DESCRIPTOR.match(str(op.get_result(0).get_type()))
    if not match:
        return Facts(name)
    shape = tuple(map(int, match[1].split("x")[:-1]))
    if name not in _WHOLE_VIEWS:
        return Facts(name, shape)
    bits = max(8, int(match[2] or 64))
    return Facts(name, shape, _tiling(builder, op.get_result(0), shape, bits))


def _insert_barriers(module: Any, context: Any, capability: int, ptx_version: int) -> None:
    """The start of the CUDA backend's make_llir."""
    library = require("triton._C.libtriton", "triton")
    common, nvidia = library.passes, library.nvidia.passes
    manager = library.ir.pass_manager(context)
    common.ttgpuir.add_combine_tensor_select_and_if(manager)
    common.ttgpuir.add_allocate_warp_groups(manager, False)
    common.convert.add_scf_to_cf(manager)
    common.gluon.add_inliner(manager)
    nvidia.ttgpuir.add_allocate_shared_memory_nv(manager, capability, ptx_version)
    nvidia.ttnvgpuir.add_allocate_tensor_memory(manager)
    nvidia.ttnvgpuir.add_proxy_fence_insertion(manager, capability)
    nvidia.ttnvgpuir.add_tmem_barrier_insertion(manager)
    nvidia.ttgpuir.add_membar(manager, capability, ptx_version)
    nvidia.ttnvgpuir.add_tmem_wait_insertion(manager)
    manager.run(module, "tessera")


def _generic_text(module: Any, builder: Any) -> str:
    """MLIR prints a module that is not valid in the generic form, which any reader can parse. The
    bindings have no other way to ask for that form, so the module gets a function with no end."""
    no_values = builder.get_function_ty([], [])
    filler = builder.get_or_insert_function(module, FILLER, no_values, "private", False)
    module.push_back(filler)
    filler.add_entry_block()
    return str(module)


def _checked_metadata(compiled: Any) -> Any:
    if not (hasattr(compiled, "metadata") and hasattr(compiled, "asm")):
        raise Refusal(
            "invalid_argument",
            f"expected the result of triton.compile, not {type(compiled).__name__}",
        )
    metadata = compiled.metadata
    if metadata.target.backend != "cuda":
        raise unsupported(f"the kernel is compiled for {metadata.target.backend}, not for cuda")
    if not metadata.triton_version.startswith(f"{SERIES}."):
        raise unsupported(f"the kernel is from Triton {metadata.triton_version}, not {SERIES}")
    if metadata.instrumentation_mode:
        raise unsupported(f"the kernel is instrumented with {metadata.instrumentation_mode}")
    if metadata.num_ctas != 1:
        raise unsupported(
            f"the kernel has num_ctas = {metadata.num_ctas}, and clusters are not read"
        )
    if "ttgir" not in compiled.asm:
        raise unreadable("the kernel has no TTGIR; compile it without TRITON_STORE_BINARY_ONLY")
    return metadata


def unsupported(problem: str) -> Refusal:
    return Refusal("unsupported_operator", problem)


def lowered(compiled: Any) -> Lowered:
    triton, metadata = load_triton(), _checked_metadata(compiled)
    library, capability = require("triton._C.libtriton", "triton"), int(metadata.target.arch)
    cuda = require("triton.backends.nvidia.compiler", "triton")
    with quietly(), tempfile.TemporaryDirectory() as folder:
        context = new_context(triton.compiler.make_backend(metadata.target))
        path = Path(folder, "kernel.ttgir")
        path.write_text(compiled.asm["ttgir"], encoding="utf-8")
        try:
            module = library.ir.parse_mlir_module(str(path), context)
            ptx_version = cuda.get_ptx_version_from_options(metadata, capability)
            _insert_barriers(module, context, capability, ptx_version)
        except RuntimeError as error:
            raise unreadable(f"Triton cannot lower the kernel: {error}") from None
    builder, facts = library.gluon_ir.GluonOpBuilder(context), list[Facts]()
    module.walk(lambda op: facts.append(_facts(builder, op)))
    return Lowered(_generic_text(module, builder), facts[:-1], capability, "glir" in compiled.asm)
