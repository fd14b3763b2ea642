#include "kernels/common/strided/planes.h"

void tsr_copy_plane_avx2(const StridedPlane *plane) { copy_plane(plane); }
void tsr_interleave_avx2(const StridedPlane *plane) { interleave(plane); }
void tsr_deinterleave_avx2(const StridedPlane *plane) { deinterleave(plane); }
