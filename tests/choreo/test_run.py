"""Runs, files, limits and the C ABI."""

import json
import os
import pickle
import re
import signal
import subprocess
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tessera
from tessera import _container, choreo
from tessera._native import ffi, lib, options
from tessera.choreo import expr

ROOT = Path(__file__).parents[2]
SAMPLE = re.findall(r"```json\n(.*?)```", (ROOT / "docs/choreography.md").read_text(), re.DOTALL)[0]
HOME = (0, 0)


def copier(dtype="bf16", shape=(40, 70), pages=2):
    p = choreo.Program()
    x, y = p.tensor("x", shape, dtype, "input"), p.tensor("y", shape, dtype, "output")
    cb = p.buffer("in", site=HOME, pages=pages, dtype=dtype)
    with p.engine(HOME, "reader") as e, e.loop(x.tiles[0] * x.tiles[1]) as i:
        e.reserve(cb, 1), e.read(x, i, into=cb), e.read_barrier(), e.push(cb, 1)
    with p.engine(HOME, "writer") as e, e.loop(x.tiles[0] * x.tiles[1]) as i:
        e.wait(cb, 1), e.write(cb, y, i), e.write_barrier(), e.pop(cb, 1)
    return p


def cache():
    """Stores a row of tiles at position n of a state, then sums the rows up to it."""
    p = choreo.Program(tile=2)
    n, x = p.tensor("n", (), "int32", "input"), p.tensor("x", (2, 2), "int16", "input")
    state, y = p.tensor("kept", (8, 2), "int16", "state"), p.tensor("y", (2, 2), "int32", "output")
    index, cb, done = (
        p.buffer("n", HOME, 1, "int32"),
        p.buffer("cb", HOME, 2, "int32"),
        p.group("g"),
    )
    with p.section("append"), p.engine(HOME, "writer") as e:
        e.reserve(index), e.read(n, 0, index), e.reserve(cb), e.read(x, 0, cb), e.read_barrier()
        e.push(index), e.push(cb), e.wait(index), e.wait(cb)
        e.write(cb, state, e.index(index, bound=4)), e.write_barrier(), e.pop(index), e.pop(cb)
        e.sem_inc(p.semaphore("steps")), e.atomic_barrier(), e.barrier(done)
    with p.section("sum"), p.engine(HOME, "compute") as e:
        cb = p.buffer("sums", HOME, 2, "int32")
        e.barrier(done), e.acquire("int32")
        with e.loop(p.trip(n, 0, 3, bias=1)) as i:
            e.reserve(cb), e.read(state, i, cb), e.read_barrier(), e.push(cb)
            e.wait(cb), e.add(cb), e.pop(cb)
        e.generic(expr.maximum(e.acc(), -5)), e.reserve(cb), e.pack(cb), e.release(), e.push(cb)
        e.wait(cb), e.write(cb, y, 0), e.write_barrier(), e.pop(cb)
    return p


def endless(count=2**59):
    p = choreo.Program()
    cb = p.buffer("cb", HOME, 2, "bf16")
    with p.engine(HOME, "compute") as e:
        e.acquire()
        with e.loop(count):
            e.reserve(cb), e.fill(cb), e.push(cb), e.wait(cb), e.matmul(cb, cb), e.pop(cb)
        e.release()
    return p


@pytest.mark.parametrize("scheduler", [*choreo.SCHEDULERS, "all"])
def test_the_documented_json_runs_under_every_scheduler(scheduler):
    y = choreo.load(SAMPLE.encode()).run(scheduler=scheduler).outputs["y"]
    assert np.array_equal(y.ravel(), np.minimum(np.arange(2048), 127))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
def test_a_ragged_copy_keeps_every_bit_and_nans_agree_with_themselves(dtype):
    x = np.arange(65535, dtype=np.uint16).view(dtype).reshape(255, 257)
    assert (
        copier(dtype, x.shape).run({"x": x}, scheduler="all").outputs["y"].tobytes() == x.tobytes()
    )


def test_the_schedulers_take_different_orders_and_a_seed_repeats():
    def order(**settings):
        events = copier().run(dry=True, events=True, **settings).trace.events
        return "".join(event.engine[0] for event in events)

    assert order() == ("r" * 8 + "w" * 8) * 3
    assert order(scheduler="movement_first") != order()
    assert order(scheduler="seeded", seed=1) == order(scheduler="seeded", seed=1)
    assert len({order(scheduler="seeded", seed=seed) for seed in range(8)}) > 4


def test_state_is_carried_by_passing_it_back_and_the_trace_counts_reads():
    p, state = cache(), {}
    for step in range(4):
        run = p.run({"n": step, "x": np.full((2, 2), 10**step), **state}, scheduler="all")
        state = run.state
    assert (run.outputs["y"] == 1111).all() and state["kept"][::2, 0].tolist() == [1, 10, 100, 1000]
    assert run.trace.tiles_read == {("n", "append"): 1, ("x", "append"): 1, ("kept", "sum"): 4}
    assert run.trace.high_water[HOME, "cb"] == 1
    assert set(p.run({"n": 0, "x": [[1, 2], [3, 4]]}, tensors=True).tensors) == set(p.tensors)
    report = p.check()
    assert report.verdict == "proved" and "trip counts proved: 4" in report.scope


def test_a_seeded_fill_is_the_documented_one():
    def mix(value):
        value = (value + 0x9E3779B97F4A7C15) % 2**64
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
        return value ^ value >> 31

    p = choreo.Program()
    for dtype in ("int8", "fp32"):
        p.tensor(dtype, 9, dtype, "param", fill={"seed": 3, "low": -2, "high": 2})
    p.engine(HOME, "reader")
    got, bits = p.run(tensors=True).tensors, [mix(mix(3) + i) for i in range(9)]
    assert got["int8"].tolist() == [-2 + it % 5 for it in bits]
    assert got["fp32"].tolist() == [-2 + 4 * (it >> 40) / 2**24 for it in bits]


def test_json_the_sealed_file_and_a_pickle_hold_the_same_program(tmp_path):
    p, inputs = cache(), {"n": 1, "x": [[1, 2], [3, 4]]}
    p.save(tmp_path / "p.json"), p.save(tmp_path / "p.tsr")
    copies = [choreo.load(tmp_path / name, p.digest) for name in ("p.json", "p.tsr")]
    for other in (*copies, *(pickle.loads(pickle.dumps(it)) for it in (p, *copies))):
        assert other.digest == p.digest
        assert other.run(inputs).outputs["y"].tolist() == inputs["x"]
    assert str(ROOT).encode() not in p.to_bytes() + (tmp_path / "p.json").read_bytes()
    assert copies[1].run(inputs, events=1).trace.events[0].where.file == "test_run.py"
    with pytest.raises(tessera.Refusal, match="digest_mismatch"):
        choreo.load(tmp_path / "p.json", "0" * 64)
    with pytest.raises(tessera.Refusal, match="wrong_kind"):
        tessera.load(tmp_path / "p.tsr")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"count": 2', '"count": -2', r"malformed.*engines\[0\].ops\[0\].*loop's count is -2"),
        ('"read_barrier"', '"barier"', r'malformed.*engines\[0\].ops\[0\].ops\[2\]: "op" is'),
        ('"into": "in"', '"into": "out"', r"malformed.*ops\[1\].*'out', which is none"),
        ('"pages": 2', '"pagez": 2', r"malformed.*buffers\[0\]: has no field 'pagez'"),
        ('"pages": 2', '"pages": 2, "pages": 3', "malformed.*'pages' twice"),
        ('{"i0": 1}', '{"i1": 1}', r"malformed.*ops\[1\].*outside its loop"),
        ('{"i0": 1}', f'{{"i0": {2**60}}}', r"limit_exceeded.*ops\[1\]"),
        ("[64, 32]", "[65536, 65536]", r"limit_exceeded.*tensors\[0\].*TSR_MAX_ELEMENTS"),
        ("choreo/1", "choreo/99", "newer_version"),
        ('"tile": 32,', '"tile": 32,,', r"malformed.*:1:\d+: not JSON"),
        ('"tile": 32', '"tile": ' + "[" * 10**5, "malformed.*nests too deep"),
    ],
    ids=lambda it: it[:20],
)
def test_a_malformed_program_is_refused_with_its_place(old, new, said):
    with pytest.raises(tessera.Refusal, match=said):
        choreo.load(SAMPLE.replace(old, new).encode())


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def attempt(make):
    try:
        program = make()
        program.check(budget=20_000)
        program.run({"n": 1, "x": [[1, 2], [3, 4]]}, budget=20_000, max_memory=1 << 22)
    except tessera.Refusal as refusal:
        return refusal.code
    return "ran"


def test_any_value_anywhere_in_a_document_runs_or_is_refused():
    document, outcomes = cache().to_dict(), set()
    odd = [None, -1, 2**70, 2**40, 1.5, "x", [], {}, [[]], True, {"i0": "a"}, 0]
    for number, (holder, key) in enumerate(list(places(document))):
        kept = holder[key]
        for holder[key] in odd[number % 4 :: 4]:
            outcomes.add(attempt(lambda: choreo.load(json.dumps(document).encode())))
        holder[key] = kept
    assert {"ran", "program_malformed"} < outcomes


def test_any_word_of_a_sealed_program_runs_or_is_refused():
    sealed, outcomes = _container.Container(cache().to_bytes()), set()
    sections = {name: sealed.section(name) for name in ("program", "names", "constants")}
    policy = {key: sealed.policy(key) for key in ("opset", "profile", "lowering")}
    words = np.frombuffer(sections["program"], "<i8")
    for at in range(len(words)):
        for value in (words[at] + 1, -1, 2 ** (20, 31, 62)[at % 3]):
            changed = sections | {"program": np.where(np.arange(len(words)) == at, value, words)}
            changed["program"] = changed["program"].astype("<i8").tobytes()
            data = _container.seal("choreography", changed, **policy)
            outcomes.add(attempt(lambda data=data: choreo.load(data)))
    assert {"ran", "program_malformed", "target_limit"} < outcomes


@pytest.mark.parametrize(
    ("inputs", "code"),
    [
        ({"x": np.zeros((40, 71), np.int8)}, "shape_mismatch"),
        ({"x": np.zeros((40, 70))}, "dtype_mismatch"),
        ({"x": np.full((40, 70), 128)}, "field_range"),
        ({"y": 0}, "input_count"),
    ],
)
def test_an_input_that_does_not_fit_is_refused(inputs, code):
    with pytest.raises(tessera.Refusal, match=code):
        copier("int8").run(inputs)


def test_the_builder_refuses_what_would_silently_mean_something_else():
    p = choreo.Program()
    s, e = p.semaphore("s"), p.engine(HOME, "reader")
    with e.loop(2) as i:
        pass
    with e.loop(2), pytest.raises(tessera.Refusal, match="outside its loop"):
        e.sem_set(s, i)
    with pytest.raises(tessera.Refusal, match="another program"):
        e.sem_set(choreo.Program().semaphore("s"), 1)
    with pytest.raises(tessera.Refusal, match="select"):
        bool(i < 1)


def test_a_budget_ends_a_run_and_bounds_a_check():
    with pytest.raises(tessera.Refusal, match="budget_exhausted"):
        endless().run(budget=10**5)
    report = endless().check(budget=10**5)
    assert report.verdict == "bounded" and "budget" in report.scope
    assert endless(10**4).check(max_memory=10**6, search="reduced").verdict == "bounded"
    assert endless(10**4).check(max_memory=10**6).verdict == "proved"  # from its steady state


def test_a_dry_runs_memory_does_not_grow_with_its_loops():
    assert endless(10**6).run(dry=True, max_memory=100_000).trace.steps == 6 * 10**6 + 2


@pytest.mark.parametrize("call", ["run", "check"])
def test_ctrl_c_stops_a_call(call):
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        getattr(endless(), call)(budget=2**62)


class Allocator:
    """Fails once, at the request with this number."""

    def __init__(self, failing):
        self.left, self.blocks = failing, {}
        self.calls = (
            ffi.callback("void *(void *, size_t, size_t)", self.allocate),
            ffi.callback("void(void *, void *)", lambda _, block: self.release(block)),
        )
        self.struct = ffi.new("tsr_allocator *", self.calls)

    def allocate(self, _, size, alignment):
        self.left -= 1
        if self.left == -1:
            return ffi.NULL
        block = ffi.new("char[]", size + alignment)
        start = block + -int(ffi.cast("size_t", block)) % alignment
        self.blocks[int(ffi.cast("size_t", start))] = block
        return start

    def release(self, block):
        del self.blocks[int(ffi.cast("size_t", block))]


@pytest.mark.parametrize("broken", ["", "read_barrier", "pop", "barrier"])
def test_every_allocation_failure_is_survived_without_a_leak(broken):
    document = cache().to_dict()
    document["tensors"][0]["fill"] = document["tensors"][1]["fill"] = 1
    writer = document["engines"][0]
    writer["ops"] = [op for op in writer["ops"] if op["op"] != broken]
    data, failing = choreo.Program.from_dict(document).to_bytes(), 0
    while True:
        memory, program = Allocator(failing), ffi.new("tsr_choreo **")
        settings = options("tsr_choreo_options", allocator=memory.struct)
        statuses = [lib.tsr_choreo_load(data, len(data), settings, program, ffi.NULL)]
        ran, checked = ffi.new("tsr_choreo_result **"), ffi.new("tsr_choreo_result **")
        if program[0]:
            every = options(
                "tsr_choreo_run_options", scheduler=lib.TSR_ALL_SCHEDULERS, max_events=99
            )
            statuses.append(lib.tsr_choreo_run(program[0], ffi.NULL, 0, every, ran, ffi.NULL))
            statuses.append(lib.tsr_choreo_check(program[0], ffi.NULL, checked, ffi.NULL))
        assert not checked[0] or (checked[0].finding_count > 0) == bool(broken)
        lib.tsr_choreo_result_free(ran[0]), lib.tsr_choreo_result_free(checked[0])
        lib.tsr_choreo_free(program[0])
        assert not memory.blocks
        assert (lib.TSR_OUT_OF_MEMORY in statuses) == (memory.left < 0), failing
        if memory.left >= 0:
            break
        failing += 1
    assert failing > 10


@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-x", "c++"]])
def test_c_loads_and_runs_a_sealed_program(tmp_path, compiler):
    folder, example = Path(tessera.get_library()).parent, ROOT / "examples/c/run_choreography.c"
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{tessera.get_include()}"]
    linking = [f"-L{folder}", "-ltessera", f"-Wl,-rpath,{folder}", "-o", tmp_path / "run"]
    subprocess.run([*compiler, *flags, example, *linking], check=True)
    copier("int16").save(tmp_path / "p.tsr")
    np.arange(2800, dtype=np.int16).tofile(tmp_path / "x.bin")
    subprocess.run(["./run", "p.tsr", "x=x.bin", "y=y.bin"], cwd=tmp_path, check=True)
    assert (tmp_path / "y.bin").read_bytes() == (tmp_path / "x.bin").read_bytes()
    lacking = subprocess.run(["./run", "p.tsr", "y=y.bin"], cwd=tmp_path, capture_output=True)
    assert lacking.returncode == 1 and lacking.stdout.startswith(b"missing_input: test_run.py:")
