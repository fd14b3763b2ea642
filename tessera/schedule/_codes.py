"""The codes that a schedule's report can hold, and which of them the check can go on past."""

# Static findings that take steps out of the schedule, or leave their meaning open.
UNSETTLING = frozenset({"undeclared_name", "duplicate_name", "barrier_count"})
# Faults of the explorer that leave the kernel running, and that `_excuses` removes one by one.
HARMLESS = frozenset(
    {
        *("unwritten_read", "overwritten_read", "missing_fence", "missing_tensor_fence"),
        "block_not_running",
    }
)
CODES = frozenset(
    {
        *UNSETTLING,
        *HARMLESS,
        *("empty_role", "warp_overlap", "too_many_warps", "stage_out_of_range"),
        *("shared_memory_exceeded", "unsupported_feature", "role_not_permitted"),
        *("layout_mismatch", "layout_out_of_bounds", "layout_rank", "layout_overlap"),
        *("bad_swizzle", "operand_shape", "operand_alignment", "operand_space"),
        *("instruction_issue", "operand_type", "operand_layout", "copy_size", "barrier_limit"),
        *("tensor_memory_exceeded", "bad_cluster", "divergent_sync", "needs_specific_target"),
        *("unsatisfied_wait", "cyclic_wait", "lapped_phase", "barrier_in_use"),
        *("uninitialised_barrier", "not_covered", "not_reached"),
        *("unsynchronised_handoff", "missing_barrier", "unordered_writes"),
        *("missing_wait", "register_handoff", "redundant_barrier", "in_flight_at_exit"),
    }
)
