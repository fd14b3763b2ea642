/* copy_plane, interleave and deinterleave as plain loops. Their steps are constants, so the
 * compiler vectorises them for the set whose file includes this. */
#include "kernels/common/strided/element.h"

enum { SHORT_ROW = 8 };

STRIDED_INLINE void copy_row(char *restrict to, int64_t to_step, const char *restrict from,
                             int64_t from_step, int64_t count, int64_t size, int piece) {
    for (int64_t i = 0; i < count; i++)
        move_element(to + i * to_step, from + i * from_step, size, piece);
}

STRIDED_INLINE void copy_rows(const StridedPlane *plane, int64_t size, int piece) {
    const StridedPlane p = *plane;
    const int64_t count = p.count[0], step = p.from_step[0];
    const int vectors = size == piece && size <= 16 && p.to_step[0] == size && count > SHORT_ROW;
    for (int64_t row = 0; row < p.count[1]; row++) {
        char *to = p.to + row * p.to_step[1];
        const char *from = p.from + row * p.from_step[1];
        if (vectors && step == 0 && size == 1 && count > LONGEST_INLINE_MOVE)
            memset(to, *from, (size_t)count);
        else if (vectors && step == 0) copy_row(to, size, from, 0, count, size, piece);
        else if (vectors && step == -size) copy_row(to, size, from, -size, count, size, piece);
        else if (vectors && step == 2 * size)
            copy_row(to, size, from, 2 * size, count, size, piece);
        else {
#pragma GCC unroll 4
            for (int64_t i = 0; i < count; i++)
                move_element(to + i * p.to_step[0], from + i * step, size, piece);
        }
    }
}

STRIDED_INLINE void copy_plane(const StridedPlane *plane) {
    StridedPlane p = *plane;
    if (p.to_step[0] == p.size && p.from_step[0] == p.size) /* a dense row is one element */
        p = (StridedPlane){p.to, p.from, {p.count[1], 1}, {p.to_step[1], 0}, {p.from_step[1], 0},
                           p.size * p.count[0]};
    FOR_ELEMENT_SIZE(copy_rows, &p, p.size);
}

STRIDED_INLINE void weave(char *restrict to, const char *restrict from, int64_t pitch,
                          int64_t count, int planes, int size) {
    for (int64_t i = 0; i < count; i++)
        for (int k = 0; k < planes; k++)
            memcpy(to + (i * planes + k) * size, from + k * pitch + i * size, (size_t)size);
}

/* One pointer a plane, because the vectoriser must know that the planes are apart. */
STRIDED_INLINE void unweave(char *restrict a, char *restrict b, char *restrict c, char *restrict d,
                            const char *restrict from, int64_t count, int planes, int size) {
    for (int64_t i = 0; i < count; i++) {
        const char *group = from + i * planes * size;
        memcpy(a + i * size, group, (size_t)size);
        memcpy(b + i * size, group + size, (size_t)size);
        if (planes > 2) memcpy(c + i * size, group + 2 * size, (size_t)size);
        if (planes > 3) memcpy(d + i * size, group + 3 * size, (size_t)size);
    }
}

STRIDED_INLINE void weave_planes(const StridedPlane *p, int planes, int size, int apart) {
    const int64_t pitch = p->to_step[1];
    if (!apart) weave(p->to, p->from, p->from_step[1], p->count[0], planes, size);
    else
        unweave(p->to, p->to + pitch, planes > 2 ? p->to + 2 * pitch : NULL,
                planes > 3 ? p->to + 3 * pitch : NULL, p->from, p->count[0], planes, size);
}

STRIDED_INLINE void weave_sized(const StridedPlane *plane, int size, int apart) {
    if (plane->count[1] == 2) weave_planes(plane, 2, size, apart);
    else if (plane->count[1] == 3) weave_planes(plane, 3, size, apart);
    else weave_planes(plane, 4, size, apart);
}

STRIDED_INLINE void weave_any(const StridedPlane *plane, int apart) {
    if (plane->size == 1) weave_sized(plane, 1, apart);
    else if (plane->size == 2) weave_sized(plane, 2, apart);
    else if (plane->size == 4) weave_sized(plane, 4, apart);
    else weave_sized(plane, 8, apart);
}

STRIDED_INLINE void interleave(const StridedPlane *plane) { weave_any(plane, 0); }
STRIDED_INLINE void deinterleave(const StridedPlane *plane) { weave_any(plane, 1); }
