#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "platform/cgroups.h"

#include "platform/system.h"

#if defined(HOST_IS_LINUX) && defined(HOST_HAS_THREADS)

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TEXT_BYTES = 4096, NUMBER_BYTES = 64 };

/* A file that cannot be read is empty. */
static void read_text(const char *path, char *text, size_t size) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, size - 1);
    text[length < 0 ? 0 : length] = 0;
    if (file >= 0) close(file);
}

/* The `word`-th number of a group's file, or 0. */
static long long setting(const char *folder, const char *name, int word) {
    char path[PATH_MAX], text[NUMBER_BYTES], *at = text;
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return 0;
    read_text(path, text, sizeof text);
    for (int skipped = 0; skipped < word; skipped++) strtoll(at, &at, 10);
    return strtoll(at, NULL, 10);
}

/* No limit is "max" in the unified hierarchy, and -1 in the older one. */
static int cpus_of_group(const char *folder, int unified) {
    long long quota = setting(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (quota <= 0) return INT_MAX;
    long long period =
        unified ? setting(folder, "cpu.max", 1) : setting(folder, "cpu.cfs_period_us", 0);
    if (period <= 0) return INT_MAX;
    long long cpus = (quota - 1) / period + 1;
    return cpus < INT_MAX ? (int)cpus : INT_MAX;
}

/* A container may see the host's path for its group, which is mounted as the root. Going up finds
 * that too. */
static int cpus_from_group_up(const char *mount, char *group, int unified) {
    for (int least = INT_MAX;;) {
        char folder[PATH_MAX], *last = strrchr(group, '/');
        int length = snprintf(folder, sizeof folder, "%s%s%s", mount, unified ? "" : "/cpu", group);
        int cpus = length < (int)sizeof folder ? cpus_of_group(folder, unified) : INT_MAX;
        if (cpus < least) least = cpus;
        if (!last) return least;
        *last = 0;
    }
}

static int lists_cpu(char *controllers) {
    while (controllers)
        if (!strcmp(strsep(&controllers, ","), "cpu")) return 1;
    return 0;
}

int cgroup_cpus(const char *membership, const char *mount) {
    char text[TEXT_BYTES];
    int least = INT_MAX;
    read_text(membership, text, sizeof text);
    for (char *rest = text; rest;) {
        char *line = strsep(&rest, "\n"); /* number:controllers:group */
        strsep(&line, ":");
        char *controllers = strsep(&line, ":"), *group = line;
        if (!group) continue;
        int unified = !*controllers;
        if (!unified && !lists_cpu(controllers)) continue;
        int cpus = cpus_from_group_up(mount, group, unified);
        if (cpus < least) least = cpus;
    }
    return least;
}

#endif
