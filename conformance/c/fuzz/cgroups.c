/* Reads a process's groups and their settings from any bytes. The input is the list of groups, then
 * after a NUL each setting's file in turn. */
#define _GNU_SOURCE
#include "platform/cgroups.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "inputs.h"

static const char *const FILES[] = {"groups", "cpu.max", "cpu/cpu.cfs_quota_us",
                                    "cpu/cpu.cfs_period_us"};
enum { FILE_COUNT = sizeof FILES / sizeof *FILES };

static char mount[] = "/tmp/tessera-cgroups-XXXXXX";

static const char *within_mount(const char *name) {
    static char path[sizeof mount + 32];
    snprintf(path, sizeof path, "%s/%s", mount, name);
    return path;
}

static void remove_mount(void) {
    for (int i = 0; i < FILE_COUNT; i++) unlink(within_mount(FILES[i]));
    rmdir(within_mount("cpu"));
    rmdir(mount);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static int made;
    if (!made++)
        REQUIRE(mkdtemp(mount) && !mkdir(within_mount("cpu"), 0700) && !atexit(remove_mount));
    for (int i = 0; i < FILE_COUNT; i++) {
        size_t length = strnlen((const char *)data, size), used = length < size ? length + 1 : size;
        FILE *file = fopen(within_mount(FILES[i]), "wb");
        REQUIRE(file && fwrite(data, 1, length, file) == length && !fclose(file));
        data += used, size -= used;
    }
    REQUIRE(cgroup_cpus(within_mount("groups"), mount) >= 1);
    return 0;
}
