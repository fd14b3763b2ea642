"""Trains a small network on two processes under Tessera's schedules, and checks the gradients.

    pip install torch==2.13.0
    python examples/pipeline/train.py               # counts that PyTorch's own planners refuse
    python examples/pipeline/train.py mine.csv ...  # two-rank schedules of your own

The processes meet through a file and talk gloo over the loopback interface.
"""

import copy
import os
import sys
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage
from torch.distributed.pipelining.schedules import _PipelineScheduleRuntime

from tessera import pipeline

RANKS, WIDTH, ROWS, STEPS = 2, 8, 3, 2
TOLERANCE = 1e-12  # float64 sums over micro-batches, taken in another order


def load_schedule(path: Path, plan: pipeline.Plan, layers: list[Any], rank: int) -> Any:
    """This rank's stages, under the schedule in the file."""
    stages = [
        PipelineStage(layers[stage], stage, plan.stages, torch.device("cpu"))
        for stage, owner in enumerate(plan.placement)
        if owner == rank
    ]
    loss = torch.nn.functional.mse_loss
    runtime = _PipelineScheduleRuntime(stages, n_microbatches=plan.microbatches, loss_fn=loss)
    lowered = any(action.kind.startswith(("SEND", "RECV")) for action in plan.actions[rank])
    runtime._load_csv(str(path), format="compute_comms" if lowered else "compute_only")
    return runtime


def train(path: Path, rank: int) -> float:
    """The largest difference of any gradient, at any step, from the unpipelined network's."""
    plan = pipeline.read_csv(path)
    digests = torch.zeros(RANKS, 32, dtype=torch.uint8)
    dist.all_gather(list(digests), torch.tensor(list(bytes.fromhex(plan.digest))).byte())
    if not (digests == digests[0]).all():
        raise RuntimeError("the ranks hold different schedules")

    torch.manual_seed(0)
    layers = [
        torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh()).double()
        for _ in range(plan.stages)
    ]
    whole = torch.nn.Sequential(*copy.deepcopy(layers))
    runtime, worst = load_schedule(path, plan, layers, rank), torch.zeros((), dtype=torch.float64)
    mine = [stage for stage, owner in enumerate(plan.placement) if owner == rank]
    ours = [it for stage in mine for it in layers[stage].parameters()]
    theirs = [it for stage in mine for it in whole[stage].parameters()]
    optimiser = torch.optim.SGD([*ours, *whole.parameters()], lr=0.1)
    for _ in range(STEPS):
        x, y = torch.randn(2, ROWS * plan.microbatches, WIDTH, dtype=torch.float64)
        optimiser.zero_grad()
        inputs = [x] if 0 in mine else []
        runtime.step(*inputs, target=y if plan.stages - 1 in mine else None)
        torch.nn.functional.mse_loss(whole(x), y).backward()
        for got, want in zip(ours, theirs, strict=True):
            worst = torch.maximum(worst, (got.grad - want.grad).abs().max())
        optimiser.step()
    dist.all_reduce(worst, dist.ReduceOp.MAX)
    return float(worst)


def worker(rank: int, folder: str, paths: list[Path]) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    store = dist.FileStore(os.path.join(folder, "store"), RANKS)
    patience = timedelta(minutes=5)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=RANKS, timeout=patience)
    errors = [train(path, rank) for path in paths]
    dist.destroy_process_group()
    if rank == 0:
        for path, error in zip(paths, errors, strict=True):
            verdict = "match" if error < TOLERANCE else "DIFFER"
            print(f"{path.name}: gradients {verdict} (within {error:.0e})", flush=True)
        sys.exit(not all(error < TOLERANCE for error in errors))


def export(folder: str) -> list[Path]:
    paths = []
    for name, count in (("1f1b", 1), ("interleaved-1f1b", 5), ("dualpipe-v", 3)):
        paths.append(Path(folder, f"{name}_m{count}.csv"))
        pipeline.plan(name, ranks=RANKS, microbatches=count).write_csv(paths[-1])
    paths.append(Path(folder, "best_m6.csv"))
    uneven = pipeline.best(RANKS, 6, chunks=2, forward=[1, 1, 1, 3], memory_limit=5)
    uneven.plan.write_csv(paths[-1], communication=True)
    return paths


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(it) for it in sys.argv[1:]] or export(folder)
        for path in paths:
            plan = pipeline.read_csv(path)
            if plan.check().verdict != "proved" or plan.ranks != RANKS:
                sys.exit(f"{path} must be proved, and have {RANKS} ranks:\n{plan.check()}")
        torch.multiprocessing.spawn(worker, (folder, paths), nprocs=RANKS)


if __name__ == "__main__":
    main()
