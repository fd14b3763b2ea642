// The functions of tessera/recorder.h. Each logs its event and takes effect at once, which is one
// of the orders that a device may take.
#pragma once
#include "polls.h"

// In a function that a kernel calls.
#define CALLER reinterpret_cast<uintptr_t>(__builtin_return_address(0))
#define CALLERS_FRAME (static_cast<const char *>(__builtin_frame_address(0)) + 2 * sizeof(void *))

namespace tsr {

inline void begin_call() {
    leave_any_trial();
    end_store();
}

inline void give_way() {
    end_store();
    log_accesses();
    if (current->started) swapcontext(&current->context, &scheduler);
}

inline void await(Condition condition) {
    current->awaited = condition;
    if (!hung && !condition.holds()) give_way();
    current->awaited = {};
}

inline Ring &ring_at(uint32_t index) { return current->core->rings[std::min(index, MAX_RINGS)]; }

inline Condition ring_condition(bool back, uint32_t index, uint32_t pages) {
    const Ring &ring = ring_at(index);
    if (back) return {&ring.popped, nullptr, ring.pushed + pages - ring.layout.pages};
    return {&ring.pushed, nullptr, ring.popped + pages};
}

inline void await_ring(bool back, uint32_t index, uint32_t pages, uintptr_t at) {
    log_event(back ? "reserve" : "wait", at, {index, pages});
    if (current->processor == COMPUTE) current->blocked = back ? PACKER : UNPACKER;
    await(ring_condition(back, index, pages));
    current->blocked = BOTH;
}

inline void await_word(uintptr_t address, uint32_t value, bool or_more, uintptr_t at) {
    log_event(or_more ? "sem_wait_min" : "sem_wait", at, {address, value});
    if (!is_local(reinterpret_cast<void *>(address), 4)) return;
    await({nullptr, &word_at(*current->core->memory, address), value, or_more ? INT64_MAX : value});
}

inline void set_word(Memory &memory, uint32_t address, uint32_t value) {
    if (!memory.holds(address, 4)) return;
    word_at(memory, address) = value;
    memset(memory.origins + address, KNOWN, 4);
}

inline Memory &memory_at(uint64_t at) { return memories[at >> 42 & 63][at >> 36 & 63]; }

template <class Visit> void visit_targets(uint64_t target, Route route, Visit visit) {
    if (!route.multicast) return visit(memory_at(target));
    uint32_t x0 = target >> 48 & 63, y0 = target >> 54 & 63;
    uint32_t x1 = target >> 36 & 63, y1 = target >> 42 & 63;
    for (uint32_t y = std::min(y0, y1); y <= std::max(y0, y1); y++) {
        for (uint32_t x = std::min(x0, x1); x <= std::max(x0, x1); x++) {
            if (route.loopback || &memories[y][x] != current->core->memory) visit(memories[y][x]);
        }
    }
}

// A transfer that lies outside memory is only logged, and becomes a finding.
inline void copy(const Memory &from, uint32_t source, Memory &to, uint32_t target, uint32_t count) {
    if (!from.holds(source, count) || !to.holds(target, count)) return;
    memmove(to.bytes + target, from.bytes + source, count);
    memmove(to.origins + target, from.origins + source, count);
}

inline void log_transfer(const char *name, uintptr_t at, uint32_t near, uint64_t far,
                         uint32_t amount, Route it) {
    log_event(name, at, {near, far, amount, it.noc, it.channel, it.posted, it.multicast,
                         it.loopback, it.destinations});
}

inline void write(const char *name, uintptr_t at, uint32_t source, uint64_t target, uint32_t count,
                  Route route) {
    log_transfer(name, at, source, target, count, route);
    visit_targets(target, route, [&](Memory &memory) {
        copy(*current->core->memory, source, memory, target, count);
    });
}

extern "C" {

uint32_t tsr_core_x() { return current->core->x; }
uint32_t tsr_core_y() { return current->core->y; }
uint32_t tsr_page_bytes(uint32_t address) { return page_sizes[address]; }
RingLayout tsr_ring_layout(uint32_t index) { return ring_at(index).layout; }
const RemoteLayout *tsr_remote_layout(uint32_t index) { return &current->core->remote[index]; }

uint32_t tsr_argument_address(bool common, uint32_t index) {
    if (index >= ARGUMENT_BYTES / 4) {
        leave_any_trial();
        stop("no_argument", CALLER, "");
    }
    return ARGUMENTS + (2 * current->processor + common) * ARGUMENT_BYTES + 4 * index;
}

void tsr_reserve(uint32_t index, uint32_t pages) {
    begin_call();
    await_ring(true, index, pages, CALLER);
}

void tsr_wait(uint32_t index, uint32_t pages) {
    begin_call();
    await_ring(false, index, pages, CALLER);
}

void tsr_push(uint32_t index, uint32_t pages) {
    begin_call();
    log_event("push", CALLER, {index, pages});
    ring_at(index).pushed += pages;
}

void tsr_pop(uint32_t index, uint32_t pages) {
    begin_call();
    log_event("pop", CALLER, {index, pages});
    ring_at(index).popped += pages;
}

bool tsr_ring_is_ready(bool back, uint32_t index, uint32_t pages) {
    if (trial.running) return revisit(CALLER, index, CALLERS_FRAME);
    end_store();
    ask_for_trials(CALLER, index, CALLERS_FRAME, false);
    if (trial.running) return trial.value;
    if (!trial.spinning[false] || trial.spinning[true]) {
        remark("order", CALLER, "asks whether a ring is ready");
        give_way();
        if (!hung && !ring_condition(back, index, pages).holds()) return false;
    }
    await_ring(back, index, pages, CALLER);
    return true;
}

void tsr_read(uint64_t source, uint32_t target, uint32_t count, Route route) {
    begin_call();
    log_transfer("read", CALLER, target, source, count, route);
    copy(memory_at(source), source, *current->core->memory, target, count);
}

void tsr_write(uint32_t source, uint64_t target, uint32_t count, Route route) {
    begin_call();
    write("write", CALLER, source, target, count, route);
}

void tsr_barrier(const char *name, uint32_t noc) {
    begin_call();
    log_event(name, CALLER, {noc});
}

void tsr_semaphore_wait(uintptr_t address, uint32_t value, bool or_more) {
    begin_call();
    await_word(address, value, or_more, CALLER);
}

void tsr_semaphore_set(uintptr_t address, uint32_t value) {
    begin_call();
    log_event("sem_set", CALLER, {address, value});
    set_word(*current->core->memory, address, value);
}

void tsr_semaphore_add(uint64_t target, uint32_t value, Route route) {
    begin_call();
    log_transfer("sem_inc", CALLER, 0, target, value, route);
    visit_targets(target, route, [&](Memory &memory) {
        if (memory.holds(target, 4)) set_word(memory, target, word_at(memory, target) + value);
    });
}

void tsr_semaphore_send(uint32_t source, uint64_t target, Route route) {
    begin_call();
    write("sem_send", CALLER, source, target, 4, route);
}

void tsr_semaphore_write(uint64_t target, uint32_t value, Route route) {
    begin_call();
    log_transfer("sem_write", CALLER, 0, target, value, route);
    set_word(memory_at(target), target, value);
}

void tsr_unpack(uint32_t address, uint32_t count) {
    begin_call();
    note_access(UNPACK, place_of(CALLER), address, count);
}

void tsr_pack(uint32_t address, uint32_t count) {
    begin_call();
    note_access(PACK, place_of(CALLER), address, count);
    Memory &memory = *current->core->memory;
    if (memory.holds(address, count)) fill_unknown(memory, address, count, OPAQUE);
}

// A use is logged only if it is the first of its kind since the registers changed hands.
void tsr_registers(const char *name) {
    begin_call();
    bool is_use = strcmp(name, "pack") == 0 || strcmp(name, "compute") == 0;
    if (is_use && strcmp(name, current->registers) == 0) return;
    current->registers = name;
    count_event(CALLER);
    say("registers", place_of(CALLER), name);
}

void tsr_unmodelled(const char *what) {
    begin_call();
    remark("unmodelled", CALLER, what);
}

}  // extern "C"
}  // namespace tsr
