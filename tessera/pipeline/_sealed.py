"""A schedule in the sealed container. Only what the ranks will do is sealed, not its name."""

import struct

import numpy as np

from tessera._container import Container, seal
from tessera._native import Refusal
from tessera.pipeline._kinds import (
    FORWARD,
    HAS_MICROBATCH,
    INPUT_GRADIENTS,
    KINDS,
    VERSIONS,
)
from tessera.pipeline._table import NONE, Table, admit

_SHAPE = struct.Struct("<III")
_ACTION = np.dtype(
    [("rank", "<u2"), ("stage", "<u2"), ("batch", "<i4"), ("kind", "u1"), ("joined", "u1")]
)


def write(table: Table) -> bytes:
    actions = np.empty(len(table), _ACTION)
    for name in _ACTION.names or ():
        actions[name] = getattr(table, name)
    shape = _SHAPE.pack(table.ranks, table.stages, table.microbatches)
    used = np.flatnonzero(np.bincount(table.kind)).tolist()
    return seal(
        "pipeline",
        {"shape": shape, "actions": actions.tobytes()},
        opset=VERSIONS.oldest_holding(KINDS[code].since for code in used),
        profile="decoupled" if table.decoupled else "coupled",
        lowering="compute_comms" if table.communicates else "compute_only",
    )


def _well_formed(table: Table) -> bool:
    """Whether a planner or a CSV file could have given these columns."""
    kind, second = table.kind, np.flatnonzero(table.joined)
    if not np.isin(kind, list(KINDS)).all():
        return False
    halves = np.stack([kind[second - 1], kind[second]])
    return bool(
        table.microbatches > 0
        and table.rank[0] == 0
        and table.rank[-1] == table.ranks - 1
        and np.isin(np.diff(table.rank), (0, 1)).all()
        and table.stage.max() == table.stages - 1
        and (table.only_computes or not table.decoupled)
        and np.where(HAS_MICROBATCH[kind], table.batch >= 0, table.batch == NONE).all()
        and not table.joined[table.bounds[:-1]].any()
        and not table.joined[second - 1].any()
        and (halves == FORWARD).any(axis=0).all()
        and np.isin(halves, INPUT_GRADIENTS).any(axis=0).all()
    )


def read(data: bytes, file: str | None, digest: str | None) -> Table:
    container, name = Container(data, digest), file or "the file"
    if container.kind != "pipeline" or container.policy("opset") not in VERSIONS.names:
        found = f"{container.kind} in {container.policy('opset')}"
        known = " or ".join(VERSIONS.names)
        raise Refusal("wrong_kind", f"{name} holds a {found}, not a pipeline in {known}")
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
