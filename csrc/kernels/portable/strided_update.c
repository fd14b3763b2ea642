#include "kernels/common/strided/update.h"

StridedRow tsr_update_portable(int dtype) { return update_row(dtype); }
