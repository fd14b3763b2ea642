/* Pooling and reductions in 32-bit lanes. */

INLINE Lanes key_of(const FoldJob *job, Lanes x, Lanes index) {
    Lanes mask = repeat((INT64_C(1) << job->index_bits) - 1);
    return (Lanes)((Bits)(x ^ job->flip) << job->index_bits) | (~index & mask);
}

INLINE Lanes result_of(const FoldJob *job, Lanes key) {
    return job->index_bits ? ~key & repeat((INT64_C(1) << job->index_bits) - 1) : key ^ job->flip;
}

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
            save_bytes(y + c, most ^ flip, job.channels - c < VECTOR ? (int)(job.channels - c) : VECTOR);
        }
}

INLINE void fold_across(FoldJob job, const char *x, char *y, int dtype, int is_sum) {
    for (int64_t line = 0; line < job.lines; line++, x += job.line_pitch)
        for (int64_t c = 0; c < job.channels; c += LANES) {
            Lanes folded = repeat(is_sum ? job.start : INT32_MIN);
            for (int64_t row = 0; row < job.rows; row++) {
                const char *source = x + c * size_of(dtype) + row * job.row_pitch;
                for (int64_t column = 0; column < job.columns; column++) {
                    Lanes next = widen(source + column * job.column_pitch, dtype);
                    folded = is_sum ? plus(folded, next)
                                    : greatest(folded, key_of(&job, next, repeat(column)));
                }
            }
            int count = job.channels - c < LANES ? (int)(job.channels - c) : LANES;
            narrow(y, is_sum ? folded : result_of(&job, folded), job.target_size, count);
            y += count * job.target_size;
        }
}

static void fold_channels(const FoldJob *job, const char *x, char *y) {
    if (job->is_sum) {
        FOR_DTYPE(job->dtype, fold_across(*job, x, y, dtype, 1));
    } else if (size_of(job->dtype) == 1 && job->target_size == 1 && !job->index_bits) {
        fold_bytes(*job, x, y);
    } else {
        FOR_DTYPE(job->dtype, fold_across(*job, x, y, dtype, 0));
    }
}

INLINE void fold_along(FoldJob job, const char *x, char *y, int dtype, int is_sum) {
    Lanes order, neutral = repeat(is_sum ? 0 : INT32_MIN);
    for (int i = 0; i < LANES; i++) order[i] = i;
    int64_t last = (job.columns - 1) / LANES * LANES;
    Lanes inside = order < (Lane)(job.columns - last);
    for (int64_t line = 0; line < job.lines; line++, x += job.line_pitch) {
        Lanes next = widen(x + last * size_of(dtype), dtype);
        Lanes folded = pick(inside, is_sum ? next : key_of(&job, next, plus(order, repeat(last))), neutral);
        for (int64_t i = 0; i < last; i += LANES) {
            next = widen(x + i * size_of(dtype), dtype);
            folded = is_sum ? plus(folded, next)
                            : greatest(folded, key_of(&job, next, plus(order, repeat(i))));
        }
        Lane most = is_sum ? 0 : greatest_of(folded), mask = (Lane)((INT64_C(1) << job.index_bits) - 1);
        put_element(y, job.target_size, line,
                    is_sum ? sum_of(folded) : job.index_bits ? ~most & mask : most ^ job.flip);
    }
}

static void fold_lines(const FoldJob *job, const char *x, char *y) {
    if (job->is_sum) {
        FOR_DTYPE(job->dtype, fold_along(*job, x, y, dtype, 1));
    } else {
        FOR_DTYPE(job->dtype, fold_along(*job, x, y, dtype, 0));
    }
}
