#include "kernels/common/strided/update.h"

StridedRow tsr_update_avx2(int dtype) { return update_row(dtype); }
