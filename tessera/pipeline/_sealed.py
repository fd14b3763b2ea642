"""A schedule in the sealed container. Only what the ranks will do is sealed, not its name."""

import struct

import numpy as np

from tessera._container import Container, seal
from tessera._native import Refusal
from tessera.pipeline._table import INPUT, KINDS, NONE, UNSHARD, WEIGHT, Table, admit

_OPSET = "tessera-pipeline/1"
_SHAPE = struct.Struct("<III")
_ACTION = np.dtype(
    [("rank", "<u2"), ("stage", "<u2"), ("batch", "<i4"), ("kind", "u1"), ("joined", "u1")]
)


def write(table: Table) -> bytes:
    actions = np.empty(len(table), _ACTION)
    for name in _ACTION.names or ():
        actions[name] = getattr(table, name)
    shape = _SHAPE.pack(table.ranks, table.stages, table.microbatches)
    return seal(
        "pipeline",
        {"shape": shape, "actions": actions.tobytes()},
        opset=_OPSET,
        profile="decoupled" if table.decoupled else "coupled",
        lowering="compute_comms" if table.communicates else "compute_only",
    )


def _well_formed(table: Table) -> bool:
    """Whether a planner or a CSV file could have given these columns."""
    kind, second = table.kind, np.flatnonzero(table.joined)
    halves = np.sort([kind[second - 1], kind[second]], axis=0)
    return bool(
        table.microbatches > 0
        and table.rank[0] == 0
        and table.rank[-1] == table.ranks - 1
        and np.isin(np.diff(table.rank), (0, 1)).all()
        and table.stage.max() == table.stages - 1
        and kind.max() <= (WEIGHT if table.decoupled else len(KINDS) - 1)
        and np.where(kind < UNSHARD, table.batch >= 0, table.batch == NONE).all()
        and not table.joined[table.bounds[:-1]].any()
        and not table.joined[second - 1].any()
        and ((halves[0] == 0) & (halves[1] > 0) & (halves[1] <= INPUT)).all()
    )


def read(data: bytes, file: str | None, digest: str | None) -> Table:
    container, name = Container(data, digest), file or "the file"
    if (container.kind, container.policy("opset")) != ("pipeline", _OPSET):
        found = f"{container.kind} in {container.policy('opset')}"
        raise Refusal("wrong_kind", f"{name} holds a {found}, not a pipeline in {_OPSET}")
    shape, body = container.section("shape"), container.section("actions")
    if len(shape) == _SHAPE.size and body and len(body) % _ACTION.itemsize == 0:
        ranks, stages, microbatches = _SHAPE.unpack(shape)
        admit(max(ranks, stages), microbatches)
        actions = np.frombuffer(body, _ACTION)
        rank, kind, stage, batch = (
            actions[it].astype(np.int64) for it in ("rank", "kind", "stage", "batch")
        )
        columns = rank, kind, stage, batch, actions["joined"] != 0
        decoupled = container.policy("profile") == "decoupled"
        table = Table(ranks, stages, microbatches, *columns, decoupled, file)
        # Sealing it again holds every attribute of the policy to the actions.
        if _well_formed(table) and write(table) == data:
            return table
    message = f"{name} is sealed, but its sections and policy are not those of one schedule"
    raise Refusal("container_malformed", message)
