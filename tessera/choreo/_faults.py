"""The faults of a choreography, which `run` raises and `check` reports, with their causes.

Their numbers are those of `enum tsr_status`. The build derives the engine's list and the manual's
table from this file, so it imports nothing of Tessera.
"""

CAUSES: dict[tuple[str, ...], str] = {
    ("not_scheduled",): "The program has no engine",
    ("target_limit",): (
        "A site off the grid, more memory than firmware leaves, or too many buffers, semaphores "
        "or engines"
    ),
    ("remote_buffer",): "A buffer is touched on a site that does not have it",
    ("unsupported",): "What the model lacks, such as a scatter, or a matmul of integers by floats",
    ("missing_input", "trip_out_of_range"): (
        "No values for an input or param; a trip's value is not admitted"
    ),
    ("deadlock",): "No engine can step. `.related` says who waits for what, with the cycle first",
    ("semaphore_protocol",): (
        "An equality wait that the value has passed for good, or a value that is not as assumed"
    ),
    ("buffer_overflow",): "A push or a write past the reservation",
    ("buffer_underflow",): (
        "Another engine popped the waited pages, or a pop is deeper than the ring"
    ),
    ("push_without_data",): (
        "A pushed page, or a tile that is read, was never written; or a page is pushed in place "
        "of the one that a multicast wrote"
    ),
    ("read_before_wait", "pop_before_wait"): (
        "A page is used or popped without a wait that covers it"
    ),
    ("ring_straddled",): "A push, a pop or a block of tiles runs past the ring's end",
    ("ring_shared",): (
        "A second engine pushes or pops a ring, or uses a pointer that another has moved"
    ),
    ("pages_unconsumed", "reservation_open"): (
        "At the end a page is not popped, or is filled and not pushed. A reservation that is "
        "never filled is legal, and so is one that only a multicast filled"
    ),
    ("multicast_unreserved",): "A send or multicast finds no reservation where it lands",
    ("multicast_count",): (
        "A multicast reaches no other site, or not as many as `destinations` says"
    ),
    ("misaligned",): (
        "The two ends of a byte range lie at different offsets from the NoC's alignment"
    ),
    ("accumulator_full",): "A tile past the accumulator's end",
    ("accumulator_protocol",): (
        "None held; acquired twice or never released; a fresh tile packed; the same operands "
        "folded into a tile twice"
    ),
    ("alias_clobber",): "A write lands on a live page of a buffer that shares its memory",
    ("store_conflict", "never_stored"): (
        "A tile is stored twice, or an output's never. State may be rewritten by a later section"
    ),
    ("tile_out_of_range", "read_before_write"): (
        "A tile that does not exist, or whose write has not landed"
    ),
    ("stale_state",): "A later section sees last step's tile, or an earlier one sees this step's",
    ("gather_out_of_range",): "An element or tile index outside its bound. It never wraps",
    ("integer_overflow", "division_by_zero"): "In an integer body",
    ("data_race",): "Two unordered accesses to a tile, one of them a write",
    ("in_flight_at_exit",): "An engine ends before the barrier of a transfer",
    ("schedulers_disagree",): "A confluence run left different bits",
}
FAULTS = frozenset(name for names in CAUSES for name in names)
