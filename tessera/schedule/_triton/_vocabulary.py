"""The operations that neither use shared or tensor memory nor synchronise, and the refusal of
all that are not known. `_effects` has those that do."""

import re
from collections.abc import Collection

from tessera.schedule._triton._ir import Kernel, Operation, operations_in

PURE_DIALECTS = ("arith.", "math.")
PURE = frozenset(
    {
        *("tt.addptr", "tt.approx_divf", "tt.bitcast", "tt.broadcast", "tt.cat", "tt.clampf"),
        *("tt.dot", "tt.dot_scaled", "tt.expand_dims", "tt.fp_to_fp", "tt.gather", "tt.histogram"),
        *("tt.int_to_ptr", "tt.join", "tt.make_range", "tt.map_elementwise", "tt.mulhiui"),
        *("tt.precise_divf", "tt.precise_sqrt", "tt.ptr_to_int", "tt.reduce", "tt.reshape"),
        *("tt.scan", "tt.splat", "tt.split", "tt.trans", "tt.unsplat", "tt.get_program_id"),
        *("tt.get_num_programs", "ttg.convert_layout", "ttg.fp4_to_fp", "ttg.warp_id"),
        *("ttng.packed_arith", "ttng.reinterpret_tensor_descriptor", "ttng.clc_is_canceled"),
        *("ttng.clc_get_program_id", "ub.poison"),
    }
)
VIEWS = frozenset(
    {
        *("ttg.memdesc_index", "ttg.memdesc_subslice", "ttg.memdesc_trans", "ttg.memdesc_reshape"),
        *("ttg.memdesc_reinterpret", "ttng.tmem_subslice"),
    }
)
ALLOCATIONS = frozenset({"ttg.local_alloc", "ttng.tmem_alloc"})
ATOMICS = frozenset(
    {"tt.atomic_rmw", "tt.atomic_cas", "tt.atomic_load", "tt.atomic_store", "tt.atomic_poll"}
)
# They reach global memory or the host at most, or tell the compiler something.
OUTWARD = frozenset(
    {
        *("tt.load", "tt.store", "tt.print", "tt.assert", "tt.grid_dependency_wait"),
        *("tt.grid_dependency_launch_dependents", "ttg.global_scratch_alloc", "ttg.local_dealloc"),
        *("ttng.tensormap_create", "llvm.intr.assume"),
    }
)
CONTROL = frozenset(
    {
        *("cf.br", "cf.cond_br", "tt.return", "tt.reduce.return", "tt.scan.return"),
        *("tt.map_elementwise.return", "ttg.warp_specialize", "ttg.warp_specialize.partitions"),
        *("ttg.warp_yield", "ttg.warp_return"),
    }
)
ASSEMBLY = frozenset({"tt.elementwise_inline_asm", "ttg.inline_asm"})
FOREIGN = ASSEMBLY | {"tt.extern_elementwise"}
# The compiler may give these shared memory of their own. They write it, sync, and read it back.
WITH_SCRATCH = ATOMICS | {
    *("ttg.convert_layout", "tt.reduce", "tt.scan", "tt.gather", "tt.histogram"),
    *("ttng.tensormap_create", "ttg.warp_specialize", "ttg.local_atomic_scatter_rmw"),
}
_KNOWN = PURE | VIEWS | ALLOCATIONS | ATOMICS | OUTWARD | CONTROL | FOREIGN

# PTX that stays in a warp's registers. Anything else must name global memory, and nothing more.
_IN_REGISTERS = frozenset(
    {
        *("abs", "add", "addc", "and", "bfe", "bfi", "bfind", "bmsk", "brev", "clz", "cnot"),
        *("copysign", "cos", "cvt", "div", "dp2a", "dp4a", "ex2", "fma", "fns", "lg2", "lop3"),
        *("mad", "mad24", "madc", "max", "min", "mov", "mul", "mul24", "neg", "not", "or", "popc"),
        *("prmt", "rcp", "rem", "rsqrt", "sad", "selp", "set", "setp", "shf", "shl", "shr", "sin"),
        *("slct", "sqrt", "sub", "subc", "szext", "tanh", "testp", "xor", "shfl", "vote", "redux"),
        *("match", "activemask", "movmatrix", "mma", "nanosleep", "griddepcontrol", "createpolicy"),
        *("vadd", "vadd2", "vadd4", "vsub", "vsub2", "vsub4", "vmax4", "vmin4", "vset4", "bra"),
    }
)
_ON_MEMORY = frozenset({"ld", "st", "atom", "red", "prefetch", "multimem"})
_COMMENTS = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_INSTRUCTION = re.compile(r"[\s{}]*(?:[\w$]+:(?!:)[\s{}]*)*(?:@!?\S+\s+)?([\w.:]*)")
_OWN_THREAD = re.compile(r"%(tid|laneid|warpid|lanemask|clock|globaltimer)")


def _opaque_instruction(text: str) -> str | None:
    for statement in _COMMENTS.sub("", text).split(";"):
        match = _INSTRUCTION.match(statement)
        word = match[1] if match else ""
        name, *modifiers = word.split(".")
        if word == ".reg" or name in _IN_REGISTERS or not statement.strip("{} \t\r\n"):
            continue
        if not (name in _ON_MEMORY and "global" in modifiers):
            return word or statement.strip()
    return None


def is_arithmetic(op: Operation) -> bool:
    return op.name.startswith(PURE_DIALECTS) or op.name == "tt.mulhiui"


def differs_by_thread(op: Operation) -> bool:
    if op.name in ASSEMBLY:
        return bool(_OWN_THREAD.search(op.attributes["asm_string"]))
    return op.name == "ttg.warp_id"


def has_scratch(op: Operation) -> bool:
    return "allocation.offset" in op.attributes and op.name not in ALLOCATIONS


def _objection(op: Operation, effects: Collection[str]) -> str | None:
    risk = "and could touch memory or synchronise"
    if op.name == "tt.call":
        return f"of {op.attributes['callee']} is not followed, {risk}; remove its noinline"
    if not (op.name.startswith(PURE_DIALECTS) or op.name in _KNOWN or op.name in effects):
        return f"is not understood, {risk}"
    if has_scratch(op) and op.name not in WITH_SCRATCH:
        return "uses shared memory in a way that is not understood"
    if op.name in ASSEMBLY and (word := _opaque_instruction(op.attributes["asm_string"])):
        return f"has the instruction {word}, which is not understood, {risk}"
    if op.name in ASSEMBLY and op.views:
        return f"is given the address of a buffer, {risk}"
    if op.name == "tt.extern_elementwise" and not op.attributes["pure"]:
        return f"calls {op.attributes['symbol']}, which is not pure, {risk}"
    if op.name in PURE:
        inner = (it for region in op.regions for it in operations_in(region))
        if acting := next((it for it in inner if it.name in effects or has_scratch(it)), None):
            return f"holds {acting.name}, which each thread would run in its own way"
    return None


def refuse_unknown(kernel: Kernel, effects: Collection[str]) -> None:
    """Whether or not any launch reaches the operation."""
    for op in operations_in(kernel.body):
        if objection := _objection(op, effects):
            raise op.refusal(objection)
