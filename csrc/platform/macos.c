#include "platform/host.h"

#if defined(HOST_IS_MACOS) && defined(__aarch64__)

#include <sys/sysctl.h>

int arm_has(ArmFeature feature) {
    static const char *const SYSCTL_NAMES[] = {
        [ARM_SHA256] = "hw.optional.arm.FEAT_SHA256",
        [ARM_DOT_PRODUCT] = "hw.optional.arm.FEAT_DotProd",
    };
    int present = 0;
    size_t size = sizeof present;
    return !sysctlbyname(SYSCTL_NAMES[feature], &present, &size, NULL, 0) && present;
}

#endif
