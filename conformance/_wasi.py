"""Runs a WASI program on one file, under wasmtime: python -m conformance._wasi PROGRAM FILE."""

import sys
from pathlib import Path

import wasmtime


def run(program: Path, file: Path) -> int:
    """The exit status. A module that has relaxed SIMD, whose results vary by CPU, does not load."""
    config = wasmtime.Config()
    config.wasm_relaxed_simd = False
    engine, system = wasmtime.Engine(config), wasmtime.WasiConfig()
    system.argv = [program.name, f"/given/{file.name}"]
    system.preopen_dir(str(file.parent), "/given")
    system.inherit_env()
    system.inherit_stdout()
    system.inherit_stderr()
    store, linker = wasmtime.Store(engine), wasmtime.Linker(engine)
    store.set_wasi(system)
    linker.define_wasi()
    start = linker.instantiate(store, wasmtime.Module.from_file(engine, program)).exports(store)
    entry = start["_start"]
    if not isinstance(entry, wasmtime.Func):
        raise SystemExit(f"{program} is no WASI program")
    try:
        entry(store)
    except wasmtime.ExitTrap as ended:
        return int(ended.code)
    return 0


if __name__ == "__main__":
    sys.exit(run(*map(Path, sys.argv[1:])))
