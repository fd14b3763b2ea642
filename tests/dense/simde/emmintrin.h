/* reals.h includes this after immintrin.h, whose stand-in has all of SSE2 already. */
