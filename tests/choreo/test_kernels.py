"""The patterns of tt-metal's own kernels, each with the mistakes that are made in it."""

import numpy as np
import pytest

from tessera import choreo

TILE = 4
HOME = (0, 0)


def matrix(p, name, rows, cols, role="input"):
    fill = {"seed": ord(name), "low": -9, "high": 9} if role == "input" else None
    return p.tensor(name, (rows * TILE, cols * TILE), "int32", role, fill=fill)


def write_out(e, out, y, tile, bug=None):
    e.wait(out), e.write(out, y, tile)
    if bug != "pop before the flush":
        e.flush()
    e.pop(out)


def eltwise(target, bug):
    """A reader, a compute kernel and a writer on each of two cores."""
    p, sites = choreo.Program(target, TILE), [HOME, (1, 0)]
    a, b, y = matrix(p, "a", 2, 5), matrix(p, "b", 2, 5), matrix(p, "y", 2, 5, "output")
    left, right, out = (p.buffer(name, sites, 2, "int32") for name in ("left", "right", "out"))
    with p.engine(sites, "reader") as e, e.loop(5) as i:
        e.reserve(left), e.reserve(right)
        e.read(a, 5 * e.x + i, left), e.read(b, 5 * e.x + i, right)
        if bug != "push before the barrier":
            e.read_barrier()
        e.push(left), e.push(right), e.read_barrier()
    with p.engine(sites, "compute") as e, e.loop(5):
        e.wait(left), e.wait(right), e.acquire("int32"), e.copy(left)
        steps = [lambda: e.add(right), lambda: e.pop(right)]
        [step() for step in steps[:: -1 if bug == "pop before the read" else 1]]
        e.pop(left), e.reserve(out), e.pack(out), e.release(), e.push(out)
    with p.engine(sites, "writer") as e:
        with e.loop(5) as i:
            write_out(e, out, y, 5 * e.x + i, bug)
        e.write_barrier()
    return p, lambda t: t["a"] + t["b"]


def send_block(e, target, bug, ring, to, ready, valid):
    e.sem_wait(ready, 1 if bug == "too few receivers awaited" else 2), e.sem_set(ready, 0)
    e.multicast(ring.reserved, ring, to, destinations=3 if bug == "sender counted" else 2)
    if target == "blackhole" and bug != "no flush":
        e.flush()
    e.sem_multicast(valid, to, destinations=2, noc=1 if bug == "flag on the other NoC" else 0)


def receive_block(e, bug, ring, sender, ready, valid):
    steps = [lambda: e.reserve(ring), lambda: e.sem_set(valid, 0), lambda: e.sem_inc(ready, sender)]
    order = {"ready before the reserve": (1, 2, 0), "flag cleared late": (0, 2, 1)}
    [steps[it]() for it in order.get(bug, (0, 1, 2))]
    e.sem_wait(valid, 1), e.push(ring)


def multicast_matmul(target, bug):
    """Each row's first core multicasts a, and each column's b. Partial sums share out's memory."""
    p, sites, blocks = choreo.Program(target, TILE), choreo.rectangle(HOME, (2, 2)), 3
    a, b, y = matrix(p, "a", 6, blocks), matrix(p, "b", blocks, 3), matrix(p, "y", 6, 3, "output")
    depth = 1 if bug == "one page" else 2
    lines = [(it, p.buffer(f"in_{it.name}", sites, depth, "int32")) for it in (a, b)]
    signals = [(p.semaphore(f"ready{i}"), p.semaphore(f"valid{i}", 1)) for i in range(2)]
    out = p.buffer("out", sites, 1, "int32")
    partial = p.buffer("partial", sites, 1, "int32", alias=out)
    for x, row in sites:
        with p.engine((x, row), "reader") as e:
            with e.loop(2) as batch, e.loop(blocks) as k:
                tiles = (3 * batch + row) * blocks + k, 3 * k + x
                ends = [((0, row), (1, row), (2, row)), ((x, 0), (x, 1), (x, 2))]
                for (source, ring), tile, (sender, *to), flags in zip(
                    lines, tiles, ends, signals, strict=True
                ):
                    if sender != (x, row):
                        receive_block(e, bug, ring, sender, *flags)
                        continue
                    e.reserve(ring), e.read(source, tile, ring), e.read_barrier()
                    send_block(e, target, bug, ring, to, *flags), e.push(ring)
            e.write_barrier(), e.write_barrier(noc=1), e.atomic_barrier()
    (_, left), (_, right) = lines
    with p.engine(sites, "compute") as e, e.loop(2):
        for k in range(blocks):
            e.wait(left), e.wait(right), e.acquire("int32")
            if k:
                e.wait(partial), e.copy(partial), e.pop(partial)
            elif bug != "spill over the last output":
                e.reserve(out)
            into = out if k == blocks - 1 else partial
            e.matmul(left, right), e.reserve(into), e.pack(into), e.release(), e.push(into)
            e.pop(left), e.pop(right)
    with p.engine(sites, "writer") as e:
        with e.loop(2) as batch:
            write_out(e, out, y, 9 * batch + 3 * e.y + e.x)
        e.write_barrier()
    return p, lambda t: t["a"] @ t["b"]


def sharded_matmul(target, bug):
    """Each core holds a shard of a, and multicasts it to the row, itself included, in its turn."""
    p, sites = choreo.Program(target, TILE), choreo.rectangle(HOME, (2, 0))
    a, b, y = matrix(p, "a", 1, 3), matrix(p, "b", 3, 3), matrix(p, "y", 1, 3, "output")
    shard = p.buffer("shard", sites, 1, "int32", tensor=a)
    left, right, out = (p.buffer(name, sites, 2, "int32") for name in ("left", "right", "out"))
    ready, valid, row = p.semaphore("ready"), p.semaphore("valid"), (sites[0], sites[-1])
    for site in sites:
        with p.engine(site, "reader") as e:
            for sender in sites:
                if sender != site:
                    receive_block(e, None, left, sender, ready, valid)
                    continue
                e.reserve(left), e.sem_wait(ready, 2), e.sem_set(ready, 0), e.sem_set(valid, 1)
                e.multicast(shard.absolute, left, row, include_self=True, destinations=3)
                e.flush() if bug == "own copy not awaited" else e.write_barrier()
                e.sem_multicast(valid, row, destinations=2)
                if bug != "flag cleared before it has left":
                    e.flush()
                e.push(left)
            e.write_barrier(), e.atomic_barrier()
    with p.engine(sites, "writer") as e:
        with e.loop(3) as k:
            e.reserve(right), e.read(b, 3 * k + e.x, right), e.read_barrier(), e.push(right)
        write_out(e, out, y, e.x), e.write_barrier()
    with p.engine(sites, "compute") as e:
        e.acquire("int32")
        with e.loop(3):
            e.wait(left), e.wait(right), e.matmul(left, right), e.pop(left), e.pop(right)
        e.reserve(out), e.pack(out), e.release(), e.push(out)
    return p, lambda t: t["a"] @ t["b"]


def sharded_reduction(target, bug):
    """Each core sums its shard, which it never waits for. The first core fetches the sums."""
    p, sites = choreo.Program(target, TILE), choreo.rectangle(HOME, (2, 0))
    x, y = matrix(p, "x", 6, 1), matrix(p, "y", 1, 1, "output")
    shard, part = (
        p.buffer("shard", sites, 2, "int32", tensor=x),
        p.buffer("part", sites, 1, "int32"),
    )
    parts, out = p.buffer("parts", HOME, 3, "int32"), p.buffer("out", HOME, 1, "int32")
    summed = p.semaphore("summed")
    with p.engine(sites, "compute") as e:
        e.acquire("int32"), e.copy(shard), e.add(shard.page(1))
        e.reserve(part), e.pack(part), e.release(), e.push(part)
    with p.engine(sites, "writer") as e:
        steps = [lambda: e.wait(part), lambda: e.sem_inc(summed, HOME)]
        [step() for step in steps[:: -1 if bug == "signal before the wait" else 1]]
        e.atomic_barrier(), e.pop(part)
    with p.engine(HOME, "reader") as e:
        e.sem_wait(summed, 3), e.reserve(parts, 3)
        with e.loop(3) as i:
            e.fetch(part.absolute, parts[i], (i, 0))
        e.write_barrier() if bug == "the wrong barrier" else e.read_barrier()
        e.push(parts, 3), write_out(e, out, y, 0), e.write_barrier(), e.read_barrier()
    with p.section("total"), p.engine(HOME, "compute") as e:
        e.wait(parts, 3), e.acquire("int32"), [e.add(parts[i]) for i in range(3)], e.pop(parts, 3)
        e.reserve(out), e.pack(out), e.release(), e.push(out)
    return p, lambda t: t["x"].reshape(6, TILE, TILE).sum(0)


def split_reader(target, bug):
    """Both data movers gather rows of 32 bytes into one page, which only the reader pushes."""
    p = choreo.Program(target, 8)
    x, y = (
        p.tensor("x", (8, 8), "int32", "input", fill="iota"),
        p.tensor("y", (8, 8), "int32", "output"),
    )
    page, done = p.buffer("page", HOME, 1, "int32"), p.semaphore("done")

    def gather(e, first):
        """Rows change places in pairs, which keeps Blackhole's 64 bytes; or else one by one."""
        with e.loop(2) as pair, e.loop(2) as row:
            source = 2 * (3 - first - pair) + (1 - row if bug == "rows reversed" else row)
            place = page.absolute.bytes(32 * (2 * (first + pair) + row), 32)
            e.read(x, 0, place, offset=32 * source)
        e.read_barrier()

    with p.engine(HOME, "reader") as e:
        e.reserve(page), gather(e, 0)
        if bug != "other half not awaited":
            e.sem_wait(done, 1)
        e.push(page), write_out(e, page, y, 0), e.write_barrier()
    with p.engine(HOME, "writer") as e:
        gather(e, 1 if bug == "halves overlap" else 2), e.sem_set(done, 1)
    return p, lambda t: t["x"].reshape(4, 2, 8)[::-1].reshape(8, 8)


PATTERNS = [eltwise, multicast_matmul, sharded_matmul, sharded_reduction, split_reader]
UNORDERED = {"data_race", "push_without_data"}
HANGS = {"deadlock", "semaphore_protocol"}
MISTAKES = [
    (eltwise, "wormhole", "push before the barrier", {"data_race"}),
    (eltwise, "wormhole", "pop before the read", {"read_before_wait"}),
    (eltwise, "wormhole", "pop before the flush", {"data_race"}),
    (multicast_matmul, "blackhole", "no flush", {"data_race"}),
    (multicast_matmul, "wormhole", "flag on the other NoC", {"data_race"}),
    (multicast_matmul, "wormhole", "one page", {"data_race"}),
    (multicast_matmul, "wormhole", "sender counted", {"multicast_count"}),
    (multicast_matmul, "wormhole", "too few receivers awaited", {"multicast_unreserved", *HANGS}),
    (multicast_matmul, "wormhole", "ready before the reserve", {"multicast_unreserved"}),
    (multicast_matmul, "wormhole", "flag cleared late", {"deadlock"}),
    (multicast_matmul, "wormhole", "spill over the last output", {"alias_clobber", "data_race"}),
    (sharded_matmul, "wormhole", "own copy not awaited", {"data_race"}),
    (sharded_matmul, "wormhole", "flag cleared before it has left", {"deadlock"}),
    (sharded_reduction, "wormhole", "signal before the wait", UNORDERED),
    (sharded_reduction, "wormhole", "the wrong barrier", {"data_race"}),
    (split_reader, "blackhole", "rows reversed", {"misaligned"}),
    (split_reader, "wormhole", "other half not awaited", {"data_race"}),
    (split_reader, "wormhole", "halves overlap", {"data_race"}),
]


@pytest.mark.parametrize("target", ["wormhole", "blackhole"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_pattern_is_proved_and_computes_its_result(pattern, target):
    program, expected = pattern(target, None)
    assert program.check().verdict == "proved", program.check()
    tensors = program.run(scheduler="all", tensors=True).tensors
    assert np.array_equal(tensors["y"], expected(tensors))


@pytest.mark.parametrize(("pattern", "target", "bug", "codes"), MISTAKES)
def test_the_mistake_is_found(pattern, target, bug, codes):
    report = pattern(target, bug)[0].check()
    assert report.verdict == "faulty" and {it.code for it in report.findings} <= codes, report


def test_wormhole_reads_rows_that_blackhole_cannot_align():
    assert split_reader("wormhole", "rows reversed")[0].check().verdict == "proved"


def test_a_race_on_blackhole_asks_for_the_flush():
    race = multicast_matmul("blackhole", "no flush")[0].check().findings[0]
    assert "flush before its flag" in race.message
