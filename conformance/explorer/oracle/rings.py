"""The rings of a small choreography: whose pointer gives which page, and what may touch it.

A cell is half of a page. What is absent from a state is 0.
"""

from typing import Any

Entry = dict[str, Any]
State = dict[Any, Any]
Site = tuple[int, int]
Cells = tuple[Any, ...]


class Broken(Exception):
    """A step breaks the rule that the argument names."""


def need(holds: object, rule: str) -> None:
    if not holds:
        raise Broken(rule)


def block(tiles: Any) -> Entry:
    return {"buffer": tiles} if isinstance(tiles, str) else tiles


def halves(tiles: Entry, offset: int) -> tuple[int, ...]:
    """A range of bytes is one half of its page."""
    return (offset // tiles["bytes"],) if "bytes" in tiles else (0, 1)


class Rings:
    """`careful` is off where only the accesses matter, and not whether the pages hold data."""

    def __init__(self, document: Entry, sites: list[Site], careful: bool) -> None:
        self.buffers = {it["name"]: it for it in document["buffers"]}
        self.sites, self.careful = sites, careful  # by engine
        self.direct = {self.root(name) for name, it in self.buffers.items() if "tensor" in it}
        self.noted: set[str] = set()  # faults that leave the program running
        self.read: Cells = ()  # what the present step has touched
        self.written: Cells = ()

    def root(self, name: str) -> str:
        return str(self.buffers[name].get("alias") or name)

    def has(self, site: Site, name: str) -> bool:
        return list(site) in self.buffers[name]["sites"]

    def cells(self, site: Site, tiles: Entry, page: int) -> Cells:
        name, parts = tiles["buffer"], halves(tiles, tiles.get("offset", 0))
        return tuple(
            (site, self.root(name), page % self.buffers[name]["pages"], it) for it in parts
        )

    def holds(self, s: State, name: str, cell: Any, absolute: bool) -> bool:
        lasting = s.get(("held", cell)) or "tensor" in self.buffers[self.root(name)]
        direct = absolute or self.root(name) in self.direct
        return bool(s.get(("live", cell)) == name or (direct and lasting))

    def reserved(self, s: State, who: int, name: str) -> int:
        at_first = self.buffers[name]["pages"] if "tensor" in self.buffers[name] else 0
        return int(max(s.get(("reserved", who, name), 0), at_first))

    def pointer(self, s: State, who: int, name: str, end: str) -> int:
        """The engine's own, which only its own pushes or pops have moved."""
        return int(s.get(("own", end, who, name), 0) % self.buffers[name]["pages"])

    def own_page(self, s: State, who: int, tiles: Entry, end: str) -> int:
        name, first = tiles["buffer"], tiles.get("first", 0)
        depth, at = self.buffers[name]["pages"], s.get((end, self.sites[who], name), 0)
        held = self.reserved(s, who, name) if end == "pushed" else s.get(("waited", who, name), 0)
        need(at + first < max(held, depth if "tensor" in self.buffers[name] else 0), "protocol")
        need(self.pointer(s, who, name, end) == at % depth, "ring_shared")
        need(at % depth + first < depth, "ring_straddled")
        return int(at + first)

    def absolute_page(self, tiles: Entry) -> int:
        need(tiles.get("first", 0) < self.buffers[tiles["buffer"]]["pages"], "tile_out_of_range")
        return int(tiles.get("first", 0))

    def source(self, s: State, who: int, tiles: Entry, site: Site | None = None) -> Cells:
        absolute = tiles.get("absolute", False)
        if absolute:
            page = self.absolute_page(tiles)
        elif "page" in tiles:
            page = tiles["page"]
        else:
            page = self.own_page(s, who, tiles, "pushed" if tiles.get("reserved") else "popped")
        cells = self.cells(site or self.sites[who], tiles, page)
        there = any(self.holds(s, tiles["buffer"], it, absolute) for it in cells)
        if self.careful and not there:
            need("bytes" in tiles, "push_without_data")
            self.noted.add("push_without_data")
        for cell in cells:
            s.pop(("ahead", cell), None)
        self.read = cells
        return cells

    def store(self, s: State, site: Site, tiles: Entry, page: int, ahead: bool = False) -> Cells:
        name, cells = tiles["buffer"], self.cells(site, tiles, page)
        for cell in cells:
            need(s.get(("live", cell), name) == name or not self.careful, "alias_clobber")
        self.written = cells
        s["lags", site, name] = ahead
        for cell in cells:
            s["held", cell] = True
            if not tiles.get("absolute"):
                need(s.pop(("ahead", cell), None) != "passed", "push_without_data")
                s["live", cell] = name
                s.pop(("broadcast", cell), None)
                s |= {("ahead", cell): "landed"} if ahead else {}
        return cells

    def target(self, s: State, who: int, tiles: Entry) -> Cells:
        absolute = tiles.get("absolute")
        page = self.absolute_page(tiles) if absolute else self.own_page(s, who, tiles, "pushed")
        return self.store(s, self.sites[who], tiles, page)

    def address(self, s: State, who: int, op: Entry, site: Site) -> int:
        """The pointer that a send or a multicast to one other site counts its target from."""
        name, source = block(op["into"])["buffer"], block(op["from"])
        depth, home = self.buffers[name]["pages"], self.sites[who]
        if op["op"] == "send" or not self.has(home, name):
            return int(s.get(("pushed", site, name), 0) % depth)
        reserves = self.reserved(s, who, name) > s.get(("own", "pushed", who, name), 0)
        waited = not source.get("reserved") and not source.get("absolute")
        forwards = source["buffer"] == name and waited and not reserves
        return self.pointer(s, who, name, "popped" if forwards else "pushed")

    def landing(self, s: State, who: int, op: Entry, site: Site) -> Cells:
        tiles = block(op["into"])
        name = tiles["buffer"]
        need(self.has(site, name), "multicast_unreserved")
        if tiles.get("absolute"):
            return self.store(s, site, tiles, self.absolute_page(tiles))
        depth, pushed = self.buffers[name]["pages"], s.get(("pushed", site, name), 0)
        pointer = self.address(s, who, op, site)
        address = pointer + tiles.get("first", 0)
        page = pushed - pushed % depth + address + (depth if address < pushed % depth else 0)
        need(page < s.get(("promised", site, name), 0), "multicast_unreserved")
        need(address < depth, "ring_straddled")
        cells = self.store(s, site, tiles, page, pointer != pushed % depth and page != pushed)
        s |= {("broadcast", cell): True for cell in cells if op["op"] == "multicast"}
        return cells

    def claim(self, s: State, who: int, op: Entry, counts_alone: bool) -> bool:
        """A reserve or a wait; False while it blocks."""
        site, name, count = self.sites[who], op["buffer"], op.get("pages", 1)
        pushed, popped = s.get(("pushed", site, name), 0), s.get(("popped", site, name), 0)
        end, at = ("pushed", pushed) if op["op"] == "reserve" else ("popped", popped)
        if end == "pushed":
            able = count <= self.buffers[name]["pages"] - pushed + popped
            s["reserved", who, name] = held = max(self.reserved(s, who, name), at + count)
            s["promised", site, name] = max(s.get(("promised", site, name), 0), held)
        else:
            able = count <= pushed - popped
            s["waited", who, name] = max(s.get(("waited", who, name), 0), at + count)
        if able and counts_alone:
            need(s.get(("own", end, who, name), 0) == at, "ring_shared")
        return bool(able)

    def move(self, s: State, who: int, op: Entry) -> None:
        """A push or a pop."""
        site, name, count = self.sites[who], op["buffer"], op.get("pages", 1)
        end, depth = "pushed" if op["op"] == "push" else "popped", self.buffers[name]["pages"]
        at = s.get((end, site, name), 0)
        held = self.reserved(s, who, name) if end == "pushed" else s.get(("waited", who, name), 0)
        need(at + count <= held, "protocol")
        need(s.get(("own", end, who, name), 0) == at, "ring_shared")
        need(at % depth + count <= depth, "ring_straddled")
        for cells in (self.cells(site, block(name), it) for it in range(at, at + count)):
            live = [it for it in cells if s.get(("live", it)) == name]
            if end == "popped":
                for key in [(mark, it) for mark in ("live", "ahead", "broadcast") for it in live]:
                    s.pop(key, None)
            elif not live and self.root(name) not in self.direct:
                self.noted.add("push_without_data")
        s[end, site, name] = s["own", end, who, name] = at + count
        if end == "pushed" and s.get(("lags", site, name)):
            for page in range(at + count, s.get(("promised", site, name), 0)):
                marks = [("ahead", it) for it in self.cells(site, block(name), page)]
                s |= {it: "passed" for it in marks if it in s}

    def leaves_pages(self, s: State) -> bool:
        """A page that only a multicast filled may be left, and so may those that the host did."""
        for name, buffer in self.buffers.items():
            for site in map(tuple, buffer["sites"]):
                pushed, popped = (s.get((end, site, name), 0) for end in ("pushed", "popped"))
                if pushed > popped and "tensor" not in buffer:
                    return True
                free = range(pushed, popped + buffer["pages"])
                for cell in (it for page in free for it in self.cells(site, block(name), page)):
                    dropped = ("broadcast", cell) in s and s.get(("ahead", cell)) != "passed"
                    if s.get(("live", cell)) == name and not dropped:
                        return True
        return False
