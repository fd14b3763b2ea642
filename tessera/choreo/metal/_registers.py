"""Holds a compute kernel to the hand-over of its destination registers.

The maths thread acquires and commits them, and the packer waits for and releases them. A
choreography takes those four to be in their places, so they are checked here.
"""

from collections.abc import Sequence

from tessera.choreo.metal._recording import Event


def first_misstep(events: Sequence[Event], has_ended: bool) -> tuple[Event, str] | None:
    acquired = awaited = False
    steps: dict[str, list[Event]] = {"regs_commit": [], "regs_release": []}
    commits, releases = steps.values()
    for event in events:
        if event.name == "regs_overrun":
            return event, "packs a register past the last; see fp32_dest_acc and dst_full_sync"
        if event.name == "regs_compute" and not acquired:
            return (
                event,
                "computes into registers that the packer may hold; tile_regs_acquire first",
            )
        if event.name == "regs_commit" and not acquired:
            return event, "commits registers that the packer may hold; tile_regs_acquire first"
        if event.name == "regs_pack" and not awaited:
            return event, "packs registers that maths may still be writing; tile_regs_wait first"
        if event.name == "regs_release" and not awaited:
            return event, "releases registers that maths may still be writing; tile_regs_wait first"
        acquired = event.name == "regs_acquire" or (acquired and event.name != "regs_commit")
        awaited = event.name == "regs_wait" or (awaited and event.name != "regs_release")
        steps.get(event.name, []).append(event)
    if has_ended and len(releases) > len(commits):
        return releases[len(commits)], "the packer waits for registers that are never committed"
    if has_ended and len(commits) > len(releases):
        return commits[len(releases)], "commits registers that are never released"
    if has_ended and awaited:
        last = next(it for it in reversed(events) if it.name == "regs_wait")
        return last, "the packer waits for registers that are never committed"
    return None
