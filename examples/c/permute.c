/* Permutes an array with the strided tiler: once without a plan, then with a prepared update.
 *
 *     cc permute.c $(tessera config --cflags --libs) -o permute && ./permute
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tessera.h>

enum { ROWS = 90, COLUMNS = 70, DEPTH = 50, COUNT = ROWS * COLUMNS * DEPTH };

static tsr_view view_of(float *data, const int64_t *shape, const int64_t *strides) {
    tsr_view view;
    memset(&view, 0, sizeof view);
    view.base = data;
    view.bytes = COUNT * sizeof(float);
    view.element_size = sizeof(float);
    view.rank = 3;
    view.shape = shape;
    view.strides = strides; /* NULL is dense */
    return view;
}

/* Whether out[k][i][j] is factor * in[i][j][k] everywhere. */
static int is_permuted(const float *out, const float *in, float factor) {
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++)
            for (int k = 0; k < DEPTH; k++)
                if (out[(k * ROWS + i) * COLUMNS + j] != factor * in[(i * COLUMNS + j) * DEPTH + k])
                    return 0;
    return 1;
}

static int permute(float *out, float *in, tsr_error *error) {
    const int64_t in_shape[] = {ROWS, COLUMNS, DEPTH}, out_shape[] = {DEPTH, ROWS, COLUMNS};
    const int32_t axes[] = {2, 0, 1};
    const tsr_view dst = view_of(out, out_shape, NULL), src = view_of(in, in_shape, NULL);
    return tsr_strided_transpose(&dst, &src, axes, NULL, NULL, error);
}

/* out += 2 * in, twice, with the permutation given as the source's strides. */
static int accumulate(float *out, float *in, tsr_error *error) {
    const int64_t size = sizeof(float), shape[] = {DEPTH, ROWS, COLUMNS};
    const int64_t strides[] = {size, COLUMNS * DEPTH * size, DEPTH * size};
    const tsr_view dst = view_of(out, shape, NULL), src = view_of(in, shape, strides);
    const float alpha = 2;
    const tsr_update update = {&alpha, NULL, TSR_FLOAT32, 0};
    tsr_strided_plan *plan;
    int status = tsr_strided_prepare(&dst, &src, &update, NULL, &plan, error);
    for (int round = 0; round < 2 && status == TSR_OK; round++)
        status = tsr_strided_run(plan, &dst, &src, NULL, error);
    tsr_strided_plan_free(plan);
    return status;
}

int main(void) {
    static float in[COUNT], out[COUNT];
    tsr_error error = {TSR_OK, ""};
    for (int i = 0; i < COUNT; i++) in[i] = (float)i;
    const int right = permute(out, in, &error) == TSR_OK && is_permuted(out, in, 1) &&
                      accumulate(out, in, &error) == TSR_OK && is_permuted(out, in, 5);
    if (right) printf("permuted and updated %d elements\n", COUNT);
    else if (error.code) fprintf(stderr, "%s: %s\n", tsr_status_name(error.code), error.message);
    else fprintf(stderr, "the result is wrong\n");
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
