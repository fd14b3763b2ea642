# States are stored whole, never as hashes alone, and only where the search has a choice. What is
# ready tells what has happened, and that tells all but the values whose order of updates matters.
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from tessera._engine.explore.abi cimport TSR_OP_STORE
from tessera._engine.explore.findings cimport report_hang, report_races_with
from tessera._engine.explore.reduce cimport Reducer, reducer_choose, reducer_open
from tessera._engine.explore.state cimport (
    Explorer, Sync, charge, explorer_take, is_access, is_ready,
)
from tessera._engine.explore.steps cimport run_restart, run_step, run_undo


cdef enum:
    BLOCK_BYTES = 65536

cdef struct SearchState:  # followed by its values, and then by what is ready
    SearchState *next
    uint64_t hash
    int32_t value_count, ready_count

cdef struct Branch:  # a step that is still to be tried, from the run's first `length` steps
    Branch *next
    int32_t length, op

cdef struct Search:
    Explorer *x
    Reducer reducer
    SearchState **buckets
    uint64_t bucket_count
    Branch *branches
    Branch *spent
    int32_t *fickle  # the syncs whose values the order of updates decides, and then the STOREs
    int32_t fickle_syncs, fickle_count
    int64_t *values
    char *spare
    uint64_t spare_bytes


cdef inline uint64_t mix(uint64_t value) noexcept nogil:
    value = (value + 1) * 0x9E3779B97F4A7C15ULL
    value = (value ^ value >> 32) * 0xD6E8FEB86659FD93ULL
    return value ^ value >> 32


cdef void *carve(Search *s, uint64_t size) noexcept nogil:
    size = (size + 7) // 8 * 8
    if size > s.spare_bytes:
        s.spare = <char *>explorer_take(s.x, &s.x.scratch, size + BLOCK_BYTES, 1)
        s.spare_bytes = size + BLOCK_BYTES if s.spare else 0
        if not s.spare:
            return NULL
    s.spare_bytes -= size
    s.spare += size
    return s.spare - size


cdef int search_open(Search *s, Explorer *x) noexcept nogil:
    cdef int32_t i
    memset(s, 0, sizeof(Search))
    s.x = x
    s.fickle = <int32_t *>explorer_take(x, &x.scratch, x.sync_count + x.op_count, sizeof(int32_t))
    if reducer_open(&s.reducer, x):
        return x.status
    for i in range(x.sync_count):
        if s.reducer.habits[i].is_set or not s.reducer.habits[i].even:
            s.fickle[s.fickle_count] = i
            s.fickle_count += 1
    s.fickle_syncs = s.fickle_count
    for i in range(x.op_count):
        if x.ops[i].kind == TSR_OP_STORE:
            s.fickle[s.fickle_count] = i
            s.fickle_count += 1
    s.values = <int64_t *>explorer_take(x, &x.scratch, 3 * s.fickle_count, sizeof(int64_t))
    return x.status


cdef int32_t gather_values(Search *s) noexcept nogil:
    cdef const Explorer *x = s.x
    cdef const Sync *sync
    cdef int32_t i, count = 0
    for i in s.fickle[:s.fickle_syncs]:
        sync = &x.syncs[i]
        s.values[count], s.values[count + 1], s.values[count + 2] = (
            sync.value, sync.pending, sync.bytes
        )
        count += 3 if sync.count else 1
    for i in s.fickle[s.fickle_syncs:s.fickle_count]:
        if x.nodes[x.ops[i].value].done and not x.nodes[i].done:
            s.values[count] = x.nodes[x.ops[i].value].seen
            count += 1
    return count


cdef bint is_current(const Search *s, const SearchState *state, int32_t value_count) noexcept nogil:
    cdef const int64_t *values = <const int64_t *>(state + 1)
    cdef const int32_t *ready = <const int32_t *>(values + state.value_count)
    cdef int32_t i
    if state.ready_count != s.x.ready_count or state.value_count != value_count:
        return False
    for i in range(state.ready_count):
        if not is_ready(s.x, ready[i]):
            return False
    return memcmp(values, s.values, value_count * sizeof(int64_t)) == 0


cdef void grow_buckets(Search *s) noexcept nogil:
    cdef uint64_t count = max(<uint64_t>256, 4 * s.bucket_count), i
    cdef SearchState **buckets = <SearchState **>explorer_take(
        s.x, &s.x.scratch, count, sizeof(SearchState *))
    cdef SearchState *state
    if not buckets:
        return
    for i in range(s.bucket_count):
        while s.buckets[i]:
            state = s.buckets[i]
            s.buckets[i] = state.next
            state.next = buckets[state.hash % count]
            buckets[state.hash % count] = state
    s.buckets, s.bucket_count = buckets, count


cdef bint is_new(Search *s) noexcept nogil:
    """Stores the current state, unless the search has been here."""
    cdef Explorer *x = s.x
    cdef int32_t count = gather_values(s), i
    cdef uint64_t digest = 0
    for i in range(count):
        digest = mix(digest ^ <uint64_t>s.values[i])
    for i in x.ready[:x.ready_count]:
        digest += mix(i)
    if x.result.states >= s.bucket_count:
        grow_buckets(s)
    if not charge(x, 16 + (s.fickle_count + x.ready_count) // 2):
        return False
    cdef SearchState *state = s.buckets[digest % s.bucket_count]
    while state:
        if state.hash == digest and is_current(s, state, count):
            return False
        state = state.next
    state = <SearchState *>carve(s, sizeof(SearchState) + 8 * count + 4 * x.ready_count)
    if not state:
        return False
    state.hash, state.value_count, state.ready_count = digest, count, x.ready_count
    memcpy(state + 1, s.values, 8 * count)
    memcpy(<int64_t *>(state + 1) + count, x.ready, 4 * x.ready_count)
    state.next = s.buckets[digest % s.bucket_count]
    s.buckets[digest % s.bucket_count] = state
    x.result.states += 1
    return True


cdef void add_branch(Search *s, int32_t op) noexcept nogil:
    cdef Branch *branch = s.spent
    if branch:
        s.spent = branch.next
    else:
        branch = <Branch *>carve(s, sizeof(Branch))
    if branch:
        branch.next, branch.length, branch.op = s.branches, s.x.length, op
        s.branches = branch


cdef void expand(Search *s, bint reduced) noexcept nogil:
    cdef int32_t op
    reducer_choose(&s.reducer, reduced)
    if s.x.status:
        return
    if s.reducer.chosen_count == 0:
        s.x.result.runs += 1
        if s.x.ready_count:
            report_hang(s.x)
    elif s.reducer.chosen_count == 1 or is_new(s):
        for op in s.reducer.chosen[:s.reducer.chosen_count]:
            add_branch(s, op)


cdef bint prove_by_search(Explorer *x, bint reduced) noexcept nogil:
    cdef Search search
    cdef Branch *branch
    run_restart(x)
    if search_open(&search, x):
        return False
    expand(&search, reduced)
    while search.branches and not x.result.finding_count and charge(x, 2):
        branch = search.branches
        search.branches = branch.next
        branch.next, search.spent = search.spent, branch
        while x.length > branch.length:
            run_undo(x)
        if is_access(&x.ops[branch.op]):
            report_races_with(x, branch.op)
        run_step(x, branch.op)
        expand(&search, reduced)
    return not (x.status or x.result.finding_count)
