/* The float tile matmul, for vectors of LANES floats: four rows by two vectors of columns at a
 * time, so that each sum still takes its terms one by one. */
#include "kernels/choreo.h"
#include "reals.h"

typedef float Lanes __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

enum { LEAST_SIZE = 2 * LANES };

static void multiply_tiles(float *sums, const float *a, const float *b, int size) {
    const float zero = (float)hidden_zero();
    for (int row = 0; row < size; row += 4)
        for (int col = 0; col < size; col += 2 * LANES) {
            Lanes held[4][2];
            for (int i = 0; i < 8; i++)
                held[i / 2][i % 2] = ((Lanes *)(sums + (row + i / 2) * size + col))[i % 2];
            for (int k = 0; k < size; k++) {
                const Lanes *terms = (const Lanes *)(b + k * size + col);
                for (int i = 0; i < 8; i++)
                    held[i / 2][i % 2] += a[(row + i / 2) * size + k] * terms[i % 2] + zero;
            }
            for (int i = 0; i < 8; i++)
                ((Lanes *)(sums + (row + i / 2) * size + col))[i % 2] = held[i / 2][i % 2];
        }
}
