/* ATTEND-2, and the layout of a Group. */
#include "kernels/attention.h"

enum { PANEL = 2 * LANES, LINE = 2 * VECTOR }; /* a panel's line, in words and in bytes */

INLINE int exponent_of(const int32_t *row, int count) {
    Sums squares = {{0}, {0}};
    for (int c = 0; c < count; c += PANEL)
        UNROLLED for (int at = 0; at < PANEL; at += LANES) {
            Words x = load_some(row + c + at, count - c - at);
            squares = add_wide(squares, x, x);
        }
    return (bit_length((uint64_t)at_least(total_of(squares), 1 << 30) - 1) - 29) / 2;
}

/* Digits that may still be 32768. */
INLINE Words digits_at(const int32_t *row, int count, int exponent) {
    Words x = load_some(row, count) + (1 << exponent >> 1);
    return greater(shift_down(x, repeated(exponent)), repeated(-32767));
}

/* The digits of the next PANEL channels, of which `count` or all are there. */
INLINE Words paired_digits(const int32_t *row, int count, int exponent) {
    return pack_halves(digits_at(row, count, exponent),
                       digits_at(row + LANES, count - LANES, exponent));
}

INLINE int64_t key_panel_bytes(const Group *group) { return (group->depth + 1) / 2 * LINE; }

INLINE void pack_key(const Group *group, const int32_t *row, size_t key, int exponent) {
    char *target = group->keys + key / PANEL * key_panel_bytes(group) + key % PANEL * 4;
    for (int left = group->depth; left > 0; left -= PANEL, row += PANEL, target += LANES * LINE) {
        Words digits = paired_digits(row, left, exponent);
        if (left >= PANEL) {
            UNROLLED for (int i = 0; i < LANES; i++) *(int32_t *)(target + i * LINE) = digits[i];
        } else {
            for (int i = 0; 2 * i < left; i++) *(int32_t *)(target + i * LINE) = digits[i];
        }
    }
}

/* An odd key leaves the other half of its words alone, since that key may be of an earlier run. */
INLINE void pack_value(const Group *group, const int32_t *row, size_t key, int exponent) {
    static const uint16_t first_half[2] = {0xffff, 0};
    Words even = repeat_word((const char *)first_half);
    char *line = group->values + key / 2 * LINE;
    for (int left = group->width; left > 0; left -= PANEL, row += PANEL, line += group->value_pitch)
        UNROLLED for (int at = 0; at < PANEL; at += LANES) {
            Words digits = lesser(digits_at(row + at, left - at, exponent), repeated(32767));
            Words both = (Words)join_halves(digits, digits);
            if (key % 2) both = choose(even, load_words(line + 4 * at), both);
            store_words(line + 4 * at, both);
        }
}

/* With the usual widths as constants, the short loops over a row unroll, and lose their tests. */
INLINE int is_square(const Group *group, int width) {
    return group->depth == width && group->width == width;
}

INLINE Group squared(Group group, int width) {
    group.depth = group.width = width;
    return group;
}

/* An exponent takes one long chain of instructions, so all are found before any is used. */
INLINE void pack_rows(Group group, const int32_t *k, const int32_t *v, int64_t pitch, int64_t first,
                      int64_t count) {
    int32_t *key_exponents = group.key_exponents + first;
    int32_t *value_exponents = group.value_exponents + first;
    for (int64_t i = 0; i < count; i++) {
        key_exponents[i] = exponent_of(k + i * pitch * group.depth, group.depth);
        value_exponents[i] = exponent_of(v + i * pitch * group.width, group.width);
    }
    for (int64_t i = 0; i < count; i++) {
        pack_key(&group, k + i * pitch * group.depth, (size_t)(first + i), key_exponents[i]);
        pack_value(&group, v + i * pitch * group.width, (size_t)(first + i), value_exponents[i]);
    }
}

static void pack(const Group *group, const int32_t *k, const int32_t *v, int64_t pitch,
                 int64_t first, int64_t count) {
    if (is_square(group, 32)) pack_rows(squared(*group, 32), k, v, pitch, first, count);
    else if (is_square(group, 64)) pack_rows(squared(*group, 64), k, v, pitch, first, count);
    else pack_rows(*group, k, v, pitch, first, count);
}
