/* Pooling and reductions. */

#define LEAST_LANE ((Lane)((UnsignedLane)1 << TOP))

INLINE Lane index_mask(const FoldJob *job) { return (Lane)((INT64_C(1) << job->index_bits) - 1); }

/* Takes `next`, whose columns are `index`, into a sum or into the greatest key. */
INLINE Lanes fold_in(const FoldJob *job, int is_sum, Lanes folded, Lanes next, Lanes index) {
    if (is_sum) return plus(folded, next);
    Lanes key = (Lanes)((Bits)(next ^ job->flip) << job->index_bits) | (~index & index_mask(job));
    return greatest(folded, key);
}

#if LANE_BITS == 32
/* The extremes of bytes need no widening: a flip turns each kind into an unsigned maximum. */
static void fold_bytes(FoldJob job, const char *x, char *y) {
    uint8_t flip = (uint8_t)(job.flip ^ (job.dtype == TSR_INT8 ? 0x80 : 0));
    for (int64_t line = 0; line < job.lines; line++, x += job.line_pitch, y += job.channels)
        for (int64_t c = 0; c < job.channels; c += VECTOR) {
            Bytes most = {0};
            for (int64_t row = 0; row < job.rows; row++)
                for (int64_t column = 0; column < job.columns; column++) {
                    const char *source = x + c + row * job.row_pitch + column * job.column_pitch;
                    most = greatest_bytes(most, (Bytes)fetch(source) ^ flip);
                }
            int count = job.channels - c < VECTOR ? (int)(job.channels - c) : VECTOR;
            save_bytes(y + c, most ^ flip, count);
        }
}
#endif

INLINE void fold_across(FoldJob job, const char *x, char *y, int dtype, int is_sum) {
    for (int64_t line = 0; line < job.lines; line++, x += job.line_pitch)
        for (int64_t c = 0; c < job.channels; c += LANES) {
            Lanes folded = repeat(is_sum ? job.start : LEAST_LANE);
            for (int64_t row = 0; row < job.rows; row++) {
                const char *source = x + c * element_size(dtype) + row * job.row_pitch;
                for (int64_t column = 0; column < job.columns; column++, source += job.column_pitch)
                    folded = fold_in(&job, is_sum, folded, widen(source, dtype), repeat(column));
            }
            if (!is_sum) folded = job.index_bits ? ~folded & index_mask(&job) : folded ^ job.flip;
            int count = job.channels - c < LANES ? (int)(job.channels - c) : LANES;
            narrow(y, folded, job.target_size, count);
            y += count * job.target_size;
        }
}

static void fold_channels(const FoldJob *job, const char *x, char *y) {
    if (job->is_sum) {
        FOR_DTYPE(job->dtype, fold_across(*job, x, y, dtype, 1));
#if LANE_BITS == 32
    } else if (element_size(job->dtype) == 1 && job->target_size == 1 && !job->index_bits) {
        fold_bytes(*job, x, y);
#endif
    } else {
        FOR_DTYPE(job->dtype, fold_across(*job, x, y, dtype, 0));
    }
}

INLINE void fold_along(FoldJob job, const char *x, char *y, int dtype, int is_sum) {
    Lanes order = {0};
    for (int i = 0; i < LANES; i++) order[i] = i;
    int64_t last = (job.columns - 1) / LANES * LANES;
    Lanes inside = order < (Lane)(job.columns - last), last_index = plus(order, repeat(last));
    for (int64_t line = 0; line < job.lines; line++, x += job.line_pitch) {
        Lanes folded = repeat(is_sum ? 0 : LEAST_LANE);
        for (int64_t row = 0; row < job.rows; row++) {
            const char *source = x + row * job.row_pitch;
            Lanes index = order;
            for (int64_t i = 0; i < last; i += LANES, index = plus(index, repeat(LANES)))
                folded = fold_in(&job, is_sum, folded, widen(source + i * element_size(dtype), dtype), index);
            Lanes rest = widen(source + last * element_size(dtype), dtype);
            folded = pick(inside, fold_in(&job, is_sum, folded, rest, last_index), folded);
        }
        Lane result = is_sum ? sum_of(folded) : greatest_of(folded);
        if (!is_sum) result = job.index_bits ? ~result & index_mask(&job) : result ^ job.flip;
        put_element(y, job.target_size, line, result);
    }
}

static void fold_lines(const FoldJob *job, const char *x, char *y) {
    if (job->is_sum) {
        FOR_DTYPE(job->dtype, fold_along(*job, x, y, dtype, 1));
    } else {
        FOR_DTYPE(job->dtype, fold_along(*job, x, y, dtype, 0));
    }
}
