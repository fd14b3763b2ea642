#include "compute_kernel_api/eltwise_unary/exp.h"
#include "compute_kernel_api/tile_move_copy.h"

namespace NAMESPACE {
void MAIN {
    uint32_t skip = get_arg_val<uint32_t>(1);
    unary_op_init_common(0, 16);
    for (uint32_t i = 0; i < get_arg_val<uint32_t>(0); i++) {
        if (skip != __LINE__) cb_wait_front(0, 1);  // @compute_wait
        if (skip != __LINE__) tile_regs_acquire();  // @acquire
        copy_tile(0, 0, 0);  // @copy
        exp_tile<true>(0);
        if (skip != __LINE__) tile_regs_commit();  // @commit
        if (skip == __LINE__) exp_tile(0);  // @late_maths
        if (skip != __LINE__) cb_pop_front(0, 1);  // @compute_pop
        if (skip != __LINE__) cb_reserve_back(16, 1);  // @compute_reserve
        if (skip != __LINE__) tile_regs_wait();  // @regs_wait
        pack_tile(skip == __LINE__ ? 8 : 7, 16);  // @pack
        if (skip != __LINE__) tile_regs_release();  // @release
        if (skip != __LINE__) cb_push_back(16, 1);  // @compute_push
    }
    // A page is replaced in place, which takes both threads: the pop makes the reserve's room.
    for (uint32_t i = 0; i < 3; i++) {
        cb_reserve_back(24, 1);
        if (i > 0) cb_pop_front(24, 1);  // @own_pop
        cb_push_back(24, 1);
        if (skip != __LINE__) cb_wait_front(24, 1);  // @own_wait
    }
    cb_pop_front(24, 1);
}
}  // namespace NAMESPACE
