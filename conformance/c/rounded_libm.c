/* Preloaded into TFLite's interpreters when they judge. They fill tables with the host's float
 * functions, whose last bit varies by C library, and now and then that changes an entry. These
 * round the double result, as Tessera's importer does. */
#include <math.h>

#define ROUNDED(name) \
    float name##f(float x) { return (float)name((double)x); }

ROUNDED(erf)
ROUNDED(erfc)
ROUNDED(exp)
ROUNDED(expm1)
ROUNDED(log)
ROUNDED(tanh)
