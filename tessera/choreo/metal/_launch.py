"""A launch: kernels, buffers, semaphores and tensors, in the terms of tt-metal's host API."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from tessera import _files
from tessera._native import Refusal
from tessera._report import Where
from tessera._waivers import Waivers, read_waivers
from tessera.choreo import _operands
from tessera.choreo._operands import Site
from tessera.choreo._program import Program
from tessera.choreo._results import CheckReport, Run
from tessera.choreo._vocabulary import DEFAULT_TARGET, ROLES, TARGETS
from tessera.choreo.metal import _home, _parts, _values, _verdict
from tessera.choreo.metal._allocator import Allocator
from tessera.choreo.metal._arguments import MOST_WORDS, by_core
from tessera.choreo.metal._bindings import FORMATS
from tessera.choreo.metal._parts import L1_ALIGNMENT, Region, round_up
from tessera.choreo.metal._recording import Limits
from tessera.choreo.metal._values import by_name, invalid, number, word, words

Cores: TypeAlias = Site | Iterable[Site]
_MOST_IN_A_BANK = 1 << 30


class Launch:
    """What a host would put on a `target`. Checking it compiles its kernels, and runs them.

    home: tt-metal's root folder. By default $TT_METAL_HOME, or else an installed ttnn.
    seconds, max_memory: the CPU time and the bytes that one recording of all the kernels may take.
    """

    def __init__(
        self,
        target: str = DEFAULT_TARGET,
        *,
        home: _files.Path | None = None,
        seconds: float = 10,
        max_memory: int = 4 << 30,
    ) -> None:
        self.target = _values.one_of(target, "the target", TARGETS)
        self._target = TARGETS[target]
        self._layout = _parts.Layout(self._target)
        self._home = None if home is None else Path(_files.name_of(home))
        if not isinstance(seconds, int | float) or not 0.01 <= seconds <= 86400:
            raise invalid(f"seconds is a number from 0.01 to 86,400, not {seconds!r:.60}")
        self._limits = Limits(seconds, number(max_memory, "max_memory", 1 << 26, 1 << 46))
        self._memory = Allocator(self._layout)
        self._waivers: list[str] = []
        self._declared_at: Where | None = None  # in place of the caller's line

    @classmethod
    def load(cls, path: _files.Path) -> "Launch":
        """Reads a TOML file."""
        from tessera.choreo.metal._toml import read_launch

        launch: Launch = read_launch(cls, Path(_files.name_of(path)))
        return launch

    def tensor(
        self,
        name: str,
        pages: int,
        page_bytes: int,
        role: str = "input",
        *,
        cores: Cores | None = None,
        data: Any = None,
    ) -> int:
        """Declares a tensor, and gives its address. It is interleaved, or sharded over `cores`.

        `data` fixes its values, for a kernel that is steered by them.
        """
        if _values.label(name, "a tensor's name") in self._layout.tensors:
            raise invalid(f'two tensors have the name "{name}"')
        pages = number(pages, f'the pages of "{name}"', 1, 2**31 - 1)
        page_bytes = number(page_bytes, f'the page_bytes of "{name}"', 1, 2**31 - 1)
        role = _values.one_of(role, "a tensor's role", ROLES)
        holders = () if cores is None else _values.cores(cores, self._target)
        stride = round_up(page_bytes, L1_ALIGNMENT if holders else self._target.alignment)
        share = -(-pages // (len(holders) or self._layout.banks)) * stride
        if share > (self._memory.top if holders else _MOST_IN_A_BANK - self._layout.banks_end):
            raise Refusal("target_limit", f'{self.target} has no room for the tensor "{name}"')
        if data is not None and role in ("output", "activation"):
            raise invalid(f'"{name}" starts empty, so it takes no data; give it the role state')
        values = None if data is None else _values.content(data, name, pages * page_bytes)
        address = self._memory.from_top(share) if holders else self._layout.banks_end
        tensor = _parts.Tensor(
            name, pages, page_bytes, role, stride, address, holders, values, self._where()
        )
        self._layout.tensors[name] = tensor
        self._memory.set_aside(Region(name, address, share, tensor), holders)
        return address

    def accessor_args(self, tensor: int) -> list[int]:
        """The compile-time arguments from which a kernel's TensorAccessorArgs finds a tensor."""
        it = self._tensor_at(tensor)
        if not it.cores:
            return [2, it.stride]
        packed = [x << 8 | y for x, y in it.cores] + [0]
        pairs = [packed[at] | packed[at + 1] << 16 for at in range(0, len(it.cores), 2)]
        shard = it.share(len(it.cores)) // it.stride
        return [1, it.stride, 1, len(it.cores), it.pages, shard, *pairs]

    def buffer(
        self,
        index: int,
        cores: Cores,
        pages: int,
        page_bytes: int,
        *,
        name: str | None = None,
        format: str | None = None,
        tile: tuple[int, int] = (32, 32),
        alias: int | None = None,
        tensor: int | None = None,
    ) -> int:
        """Declares a circular buffer, and gives its index.

        Without a `format`, such as "Float16_b", a page is one tile. The buffer shares the memory of
        the earlier buffer `alias`, or lies on the sharded `tensor`, if either is given.
        """
        holders = _values.cores(cores, self._target)
        index = self._free_index(index, holders)
        name = f"cb{index}" if name is None else _values.label(name, "a buffer's name")
        pages = number(pages, f"the pages of {name}", 1, 2**31 - 1)
        page_bytes = number(page_bytes, f"the page_bytes of {name}", 1, 2**31 - 1)
        if format is not None:
            _values.one_of(format, "a buffer's format", FORMATS)
        shape = [number(it, "a tile's side", 1, 32) for it in _values.listed(tile, "tile")]
        if len(shape) != 2:
            raise invalid(f"a tile is (rows, columns), not {tile!r:.60}")
        size = pages * page_bytes
        if alias is None and tensor is None:
            region = self._memory.from_bottom(name, size, holders)
        else:
            region = self._memory.shared_region(name, size, holders, alias, tensor)
        ring = _parts.Ring(
            index, name, region, pages, page_bytes, format, (shape[0], shape[1]), self._where()
        )
        for core in holders:
            self._layout.rings.setdefault(core, {})[index] = ring
        return index

    def global_buffer(
        self, index: int, sender: Site, receivers: Cores, pages: int, page_bytes: int
    ) -> int:
        """Declares a global circular buffer, for remote_cb_*, and gives its address."""
        members = _values.cores([sender, *_values.cores(receivers, self._target)], self._target)
        number(len(members) - 1, "the count of receivers", 1, _parts.MAX_RECEIVERS)
        index = self._free_index(index, members)
        page_bytes = number(page_bytes, "a global buffer's page_bytes", 1, self._memory.top)
        if page_bytes % L1_ALIGNMENT:
            raise invalid(f"a global buffer's page_bytes is a multiple of 16, not {page_bytes}")
        size = (
            number(pages, "a global buffer's pages", 1, self._memory.top // page_bytes) * page_bytes
        )
        whole = round_up(size + len(members) * L1_ALIGNMENT, 1024)
        region = Region(f"global cb{index}", self._memory.from_top(whole), whole, is_counted=True)
        self._memory.set_aside(region, members)
        for core in members:
            self._layout.remote[core, index] = _parts.RemoteRing(region, size, page_bytes, members)
        return region.address

    def semaphore(self, cores: Cores, initial: int = 0, *, name: str | None = None) -> int:
        """Declares a semaphore, and gives its id. Ids count from 0, over the whole launch."""
        known, holders = self._layout.semaphores, _values.cores(cores, self._target)
        if len(known) == self._target.semaphores:
            raise Refusal("target_limit", f"{self.target} has {len(known)} semaphores")
        name = f"semaphore {len(known)}" if name is None else name
        if any(it.name == _values.label(name, "a semaphore's name") for it in known):
            raise invalid(f'two semaphores have the name "{name}"')
        start = number(initial, "a semaphore's initial value", 0, 2**32 - 1)
        known.append(_parts.Semaphore(name, start, frozenset(holders), self._where()))
        return len(known) - 1

    def semaphore_address(self, semaphore: int) -> int:
        """For a kernel that is given an address and not an id, as with a global semaphore."""
        index = number(semaphore, "a semaphore's id", 0, len(self._layout.semaphores) - 1)
        return _parts.SEMAPHORES + index * _parts.SEMAPHORE_BYTES

    def kernel(
        self,
        file: _files.Path,
        cores: Cores,
        processor: str,
        compile_args: Sequence[int] = (),
        runtime_args: Sequence[int] | Mapping[Site, Sequence[int]] = (),
        *,
        defines: Mapping[str, object] | None = None,
        include: _files.Path | Sequence[_files.Path] = (),
        noc: int | None = None,
        common_args: Sequence[int] = (),
        named_compile_args: Mapping[str, int] | None = None,
        named_runtime_args: Mapping[str, int] | Mapping[Site, Mapping[str, int]] | None = None,
        buffers: Mapping[str, int] | None = None,
        semaphores: Mapping[str, int] | None = None,
        tensors: Mapping[str, int | Sequence[int]] | None = None,
        scratch: Mapping[str, int] | None = None,
        fp32_dest_acc: bool = False,
        dst_full_sync: bool = False,
    ) -> None:
        """Runs a C++ file on the "reader", "writer" or "compute" processor of each core.

        Run-time arguments are the same for all cores, or are a mapping by core. `buffers`,
        `semaphores` and `tensors` bind the names in dfb::, sem:: and tensor::, and `scratch` gives
        the bytes of each in scratch::.
        """
        holders = _values.cores(cores, self._target)
        self._claim(_values.one_of(processor, "the processor", _parts.PROCESSORS), holders)
        source = _home.find_kernel(Path(_files.name_of(file)), self._home)
        runtime_names, arguments = by_core(self._target, holders, runtime_args, named_runtime_args)
        fixed = by_name(named_compile_args, "named_compile_args")
        if both := fixed.keys() & set(runtime_names):
            raise invalid(f"{min(both)} names both a compile-time and a run-time argument")
        macros = by_name(defines, "defines", r"[A-Za-z_]\w*(\([\w, .]*\))?")
        default_noc = 1 if processor == "writer" else 0
        build = _parts.Build(
            source,
            processor,
            default_noc if noc is None else number(noc, "noc", 0, 1),
            words(compile_args, "compile_args", 1 << 16),
            {name: word(it, name) for name, it in fixed.items()},
            runtime_names,
            self._names(holders, buffers, semaphores, tensors, scratch),
            {name: str(int(it) if isinstance(it, bool) else it) for name, it in macros.items()},
            _home.include_folders(include, source, self._home),
            bool(fp32_dest_acc),
            bool(dst_full_sync),
        )
        common = words(common_args, "common_args", MOST_WORDS)
        self._layout.kernels.append(_parts.Kernel(build, arguments, common, self._where()))

    def waive(self, waivers: Waivers) -> None:
        """Accepts these findings in every check and run of this launch."""
        self._waivers += map(str, read_waivers(waivers))

    def program(self) -> Program:
        """The choreography that the kernels are recorded as. Only `check` says what it covers."""
        return _verdict.Examiner(self._layout, self._limits).program()

    def check(
        self,
        *,
        budget: int | None = None,
        max_memory: int | None = None,
        search: str = "auto",
        waive: Waivers = (),
    ) -> CheckReport:
        """A verdict over every interleaving of the kernels, with these arguments."""
        waivers = list(dict.fromkeys(read_waivers(self._waivers) + read_waivers(waive)))
        examiner = _verdict.Examiner(self._layout, self._limits)
        return examiner.check(budget, max_memory, search, waivers)

    def run(
        self, inputs: Mapping[str, Any] | None = None, *, dry: bool = False, **order: Any
    ) -> Run:
        """Runs the kernels on the bytes of `inputs`, and raises `Fault` if they break a rule.

        Each result is uint8 [pages, page_bytes]. The other arguments are those of `Program.run`.
        """
        examiner = _verdict.Examiner(self._layout, self._limits)
        given = None if dry else {} if inputs is None else inputs
        return examiner.run(given, read_waivers(self._waivers), order)

    @property
    def tensors(self) -> Mapping[str, _operands.Tensor]:
        return {
            name: _operands.Tensor(name, (it.pages, it.page_bytes), "uint8", it.role, (it.pages, 1))
            for name, it in self._layout.tensors.items()
        }

    @property
    def sources(self) -> list[Path]:
        """The file of each kernel."""
        return [it.build.file for it in self._layout.kernels]

    def _where(self) -> Where:
        return self._declared_at or Where.caller()

    def _tensor_at(self, address: Any) -> _parts.Tensor:
        for tensor in self._layout.tensors.values():
            if isinstance(address, int) and tensor.address == address:
                return tensor
        raise invalid(f"{address!r:.60} is not the address that `tensor` gave")

    def _free_index(self, index: Any, cores: Sequence[Site]) -> int:
        found = number(index, f"a buffer's index on {self.target}", 0, self._target.buffers - 1)
        for core in cores:
            if found in self._layout.rings.get(core, ()) or (core, found) in self._layout.remote:
                raise invalid(f"core {core} has the buffer {found} already")
        return found

    def _claim(self, processor: str, cores: Sequence[Site]) -> None:
        for other in self._layout.kernels:
            shared = other.runtime_args.keys() & set(cores)
            if other.build.processor == processor and shared:
                message = f"the {processor} of core {min(shared)} runs {other.build.file} already"
                raise invalid(message)

    def _names(
        self, cores: Sequence[Site], buffers: Any, semaphores: Any, tensors: Any, scratch: Any
    ) -> _parts.Names:
        last_buffer, last_semaphore = self._target.buffers - 1, len(self._layout.semaphores) - 1
        rings, flags = by_name(buffers, "buffers"), by_name(semaphores, "semaphores")
        rings = {name: number(it, f"dfb::{name}", 0, last_buffer) for name, it in rings.items()}
        flags = {name: number(it, f"sem::{name}", 0, last_semaphore) for name, it in flags.items()}
        bound, lists = {}, {}
        for name, it in by_name(tensors, "tensors").items():
            if isinstance(it, list | tuple):
                lists[name] = [(each, *self.accessor_args(each)) for each in it]
            else:
                bound[name] = (it, *self.accessor_args(it))
        pads = {}
        for name, it in by_name(scratch, "scratch").items():
            size = number(it, f"the bytes of scratch::{name}", 1, self._target.memory)
            pads[name] = (
                self._memory.from_bottom(name, round_up(size, L1_ALIGNMENT), cores).address,
                size,
            )
        return _parts.Names(rings, flags, bound, lists, pads)
