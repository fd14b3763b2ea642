/* The types of a graph's tensors. The loader refuses any other, so no kernel meets one. */
#ifndef TESSERA_KERNELS_ELEMENTS_H
#define TESSERA_KERNELS_ELEMENTS_H

#include "tessera.h"

/* Unlike tsr_dtype_size, this is a constant wherever `dtype` is. */
static inline __attribute__((always_inline)) int element_size(int dtype) {
    static const uint8_t sizes[] = {
        [TSR_BOOL] = 1, [TSR_INT8] = 1, [TSR_UINT8] = 1, [TSR_INT16] = 2,
        [TSR_UINT16] = 2, [TSR_INT32] = 4, [TSR_UINT32] = 4, [TSR_INT64] = 8,
    };
    return sizes[dtype];
}

#endif
