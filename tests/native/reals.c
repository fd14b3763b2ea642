/* What csrc/reals.h and its users compute, for test_reals.py to call. */
#include "kernels/common/strided/update.h"
#include "kernels/portable/choreo.c"

double floor_of(double x) { return real_floor(x); }
double root_of(double x) { return real_square_root(x); }
double product_plus(double a, double b, double c) { return rounded_product(a, b) + c; }

void add_product(float *sums, const float *a, const float *b, int size) {
    multiply_tiles(sums, a, b, size);
}

void scale_and_add(double *to, const double *from, int count, double alpha, double beta) {
    StridedFactors factors = {0};
    memcpy(factors.alpha, &alpha, sizeof alpha);
    memcpy(factors.beta, &beta, sizeof beta);
    update_f64(&factors, to, sizeof *to, from, sizeof *from, count);
}
