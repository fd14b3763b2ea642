#include "tessera.h"

static const struct {
    const char *name;
    size_t size;
} DTYPES[] = {
    [0] = {"unknown", 0},
    [TSR_BOOL] = {"bool", 1},
    [TSR_INT8] = {"int8", 1},
    [TSR_UINT8] = {"uint8", 1},
    [TSR_INT16] = {"int16", 2},
    [TSR_UINT16] = {"uint16", 2},
    [TSR_INT32] = {"int32", 4},
    [TSR_UINT32] = {"uint32", 4},
    [TSR_INT64] = {"int64", 8},
    [TSR_UINT64] = {"uint64", 8},
    [TSR_FLOAT16] = {"float16", 2},
    [TSR_BFLOAT16] = {"bfloat16", 2},
    [TSR_FLOAT32] = {"float32", 4},
    [TSR_FLOAT64] = {"float64", 8},
    [TSR_COMPLEX64] = {"complex64", 8},
    [TSR_COMPLEX128] = {"complex128", 16},
};

static size_t row(int dtype) {
    return (size_t)dtype < sizeof DTYPES / sizeof *DTYPES ? (size_t)dtype : 0;
}

size_t tsr_dtype_size(int dtype) { return DTYPES[row(dtype)].size; }

const char *tsr_dtype_name(int dtype) { return DTYPES[row(dtype)].name; }
