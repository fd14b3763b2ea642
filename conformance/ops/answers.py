"""The oracles' answers to a case, and the comparison of Tessera's with them."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import tessera
from conformance import Array, Case, Mismatch, Tape, same
from conformance.ops.oracle import certificate, container, extents, machine
from conformance.ops.oracle.terms import KINDS, MODES, ROUNDINGS, SOURCES, Refused
from tessera.ops import Session

ROOMY = 2**32  # the workspace that a graph declares when it has no certificate

LAYOUTS: dict[str, Callable[[Array], Array]] = {
    "dense": lambda a: a,
    "columns": lambda a: np.array(a, order="F"),
    "gaps": lambda a: np.stack([a, a], -1)[..., 1],
    "reversed": lambda a: np.flip(np.flip(a).copy()) if a.ndim else a,
    "swapped": lambda a: a.astype(a.dtype.newbyteorder("S")),
    "unaligned": lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}
_VARIANTS = {
    "rescale": ROUNDINGS,
    "div": ROUNDINGS,
    "pool": KINDS,
    "reduce": KINDS,
    "resize": MODES,
}


def _solve(case: Case) -> tuple[bytes, dict[str, Any], list[Array] | None]:
    """The sealed file, what it must give, and every tensor of its first step."""
    graph, spare = case["graph"], case.get("spare", 0)
    try:
        oracle = machine.GraphMachine(graph)
    except Refused as refusal:
        return container.sealed(graph, ROOMY), {"refusal": refusal.args[0]}, None
    workspace = certificate.workspace_of(graph, oracle.proof)
    file = container.sealed(graph, max(workspace + spare, 0))
    if workspace and spare < 0:
        return file, {"refusal": "policy_mismatch"}, None
    steps: list[dict[str, Any]] = []
    first = None
    for number, inputs in enumerate(case["steps"]):
        steps.append({})
        if "runs" in case:
            oracle.prepare(case["runs"][number]["extents"], case["runs"][number].get("back", 0))
            steps[-1]["extents"] = oracle.standing
        try:
            steps[-1]["outputs"], tensors = oracle.step(inputs)
        except Refused as refusal:
            steps[-1]["refusal"] = refusal.args[0]
        else:
            first = first if number else tensors
    nodes = [
        {"type": p.type, "partial": list(p.partial)}
        | {"ranges": (p.whole if p.node["op"] == "constant" else p.ends).T.astype(np.int64)}
        for p in oracle.proof
    ]
    proved = {"profile": certificate.profile_of(oracle.proof), "workspace": workspace}
    return file, {**proved, "nodes": nodes, "steps": steps}, first


def answered(case: Case) -> Case:
    file, expect, _ = _solve(case)
    return {**case, "file": file, "expect": expect}


def _outcome(what: str, call: Callable[[], Any], refusal: str | None) -> Any:
    try:
        result = call()
    except tessera.Refusal as got:
        if got.code != refusal:
            raise Mismatch(f"{what}: got {got}, want {refusal or 'no refusal'}") from None
        return None
    same(f"{what}: the refusal", None, refusal)
    return result


def _check_certificate(model: tessera.Model, file: bytes, expect: dict[str, Any]) -> None:
    manifest = file[64 + int.from_bytes(file[24:28], "little") :]
    digest = hashlib.sha256(manifest[: int.from_bytes(file[28:32], "little")]).hexdigest()
    same("digest", model.digest, digest)
    for node, want in zip(model.nodes, expect["nodes"], strict=True):
        place = f"{node.op} {node.name}"
        same(f"{place} ranges", node.channel_ranges, want["ranges"])
        same(f"{place} partial sums", list(node.partial_range), want["partial"])
        same(f"{place} type", node.dtype.name, want["type"])
    same("profile", model.certificate.profile, expect["profile"])
    same("workspace", model.certificate.workspace, expect["workspace"])


def _check_trace(model: tessera.Model, inputs: list[Array], tensors: list[Array] | None) -> None:
    """Every tensor that the interpreter shows is the oracle's, and keeps to its certificate."""
    for name, seen in model.trace(*inputs).items():
        node = model.nodes[int(name[1:])]
        if tensors:
            same(f"{node.op} {name} in the interpreter", seen, tensors[node.index])
        low, high = node.channel_ranges.T
        if seen.size and not ((low <= seen) & (seen <= high)).all():
            raise Mismatch(f"{node.op} {name} leaves its certified range")


def _shows_its_extents(model: tessera.Model) -> bool:
    """Whether its inputs alone set them, as a trace needs."""
    shown = {repr(size) for port in model.inputs for size in port.shape}
    return all(it.total_of or it.name in shown for it in model.extents.values())


def _prepare(session: tessera.ops.Session, case: Case, number: int, standing: list[int]) -> None:
    named = {f"e{index}": value for index, value in enumerate(standing)}
    totals = [f"e{i}" for i, it in enumerate(case["graph"]["extents"]) if it["total_of"] >= 0]
    session.set_extents(**{name: value for name, value in named.items() if name not in totals})
    if "back" in case["runs"][number]:
        session.rewind(**{name: named[name] for name in totals})
    same(f"the extents before step {number}", session.extents, named)


def _check_steps(model: tessera.Model, title: str, case: Case, steps: list[dict[str, Any]]) -> None:
    lay_out = LAYOUTS[case.get("layout", "dense")]
    again = [0] if model.stateful and steps else []
    runner = model.session() if model.extents else model
    for turn, number in enumerate([*range(len(steps)), *again]):
        if turn == len(steps):
            runner.reset()
        if isinstance(runner, Session):
            _prepare(runner, case, number, steps[number]["extents"])
        inputs, want = [lay_out(array) for array in case["steps"][number]], steps[number]
        run = lambda inputs=inputs: runner.run(*inputs)  # noqa: E731
        outputs = _outcome(f"{title}, step {number}", run, want.get("refusal"))
        for index, expected in enumerate(want.get("outputs", ())):
            node = model.nodes[model.outputs[index].node]
            place = f"{node.op} by {node.kernel or 'no kernel'}, {title}, step {number}: y{index}"
            same(place, outputs[index], expected)


def _keys(case: Case, expect: dict[str, Any]) -> Iterator[str]:
    graph = case["graph"]
    yield from (
        f"refusal:{s['refusal']}" for s in (expect, *expect.get("steps", ())) if "refusal" in s
    )
    if "refusal" in expect:
        return
    yield f"profile:{expect['profile']}"
    yield f"layout:{case.get('layout', 'dense')}"
    yield from (f"edge:{p['edge']}" for p in (*graph["inputs"], *graph["outputs"]) if p["edge"])
    for run in case.get("runs", ()):
        yield from ["run:empty"] if 0 in run["extents"] else []
        yield from ["run:rewound"] if "back" in run else []
    derived = {index for index, it in enumerate(graph.get("extents", ())) if "formula" in it}
    for node, proved in zip(graph["nodes"], expect["nodes"], strict=True):
        if 0 in node["shape"]:
            yield "shape:empty"
            continue
        yield from (f"op:{node['op']}", f"type:{proved['type']}")
        if not extents.is_fixed(node, *(graph["nodes"][index] for index in node["operands"])):
            yield f"open:{node['op']}"
        if any(map(derived.intersection, extents.products(node))):
            yield f"derived:{node['op']}"
        if node["op"] in _VARIANTS:
            yield f"op:{node['op']}/{_VARIANTS[node['op']][node['attributes'][0]]}"


def check(case: Case) -> Iterator[str]:
    """Holds the interpreter and every kernel set to the case's answers, or else to the oracle's."""
    file, expect, tensors = (
        (case["file"], case["expect"], None) if "expect" in case else _solve(case)
    )
    for kernels in tessera.kernel_sets():
        for threads in [1] if kernels == "reference" else case.get("threads", [1, 3]):
            title = f"{kernels} on {threads} threads"
            load = lambda k=kernels, t=threads: tessera.load(file, t, k)  # noqa: E731
            if not (model := _outcome(title, load, expect.get("refusal"))):
                continue
            if kernels == "reference":
                _check_certificate(model, file, expect)
                if (
                    expect["steps"]
                    and "outputs" in expect["steps"][0]
                    and _shows_its_extents(model)
                ):
                    _check_trace(model, case["steps"][0], tensors)
            _check_steps(model, title, case, expect["steps"])
            if threads == 1:
                used = {node.kernel for node in model.explain() if node.op not in SOURCES}
                yield from (f"kernel:{n}" for name in used - {"unused"} for n in name.split("+"))
                yield from ("kernels:joined" for name in used if "+" in name)
                _check_kernels(model, case.get("fast", ()))
    yield from _keys(case, expect)


def _check_kernels(model: tessera.Model, fast: list[int]) -> None:
    if model.kernels == "reference":
        return
    for node in (model.nodes[index] for index in fast):
        if node.kernel == "reference":
            raise Mismatch(f"{node.op} {node.name} gets no {model.kernels} kernel: {node.declined}")


def _record_extents(
    declared: extents.Extents, run: dict[str, Any], standing: list[int], tape: Tape
) -> None:
    tape.extents(run["extents"])
    for index, it in enumerate(declared):
        if "back" in run and it["total_of"] >= 0:
            tape.rewind(index, standing[index])


def record(case: Case, tape: Tape) -> None:
    case = case if "expect" in case else answered(case)
    graph, expect = case["graph"], case["expect"]
    tape.load(case["file"], expect.get("refusal"))
    declared = graph.get("extents", ())
    for number, step in enumerate(expect.get("steps", ())):
        sizes = step.get("extents", [])
        if declared:
            _record_extents(declared, case["runs"][number], sizes, tape)
            sizes = machine.next_values(declared, sizes)
        room = [
            np.zeros(extents.shape_at(graph["nodes"][port["node"]], declared, sizes), dtype)
            for port in graph["outputs"]
            for dtype in ["float32" if port["edge"] else expect["nodes"][port["node"]]["type"]]
        ]
        tape.run(case["steps"][number], step.get("outputs", room), step.get("refusal"))
