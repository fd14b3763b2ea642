/* The CPU time that Linux's control groups allow a process, as a container's limit sets it. */
#ifndef TESSERA_CGROUPS_H
#define TESSERA_CGROUPS_H

/* The tightest quota of its groups and their ancestors, in CPUs and rounded up; INT_MAX for none.
 * `membership` is the path of /proc/self/cgroup, and `mount` that of /sys/fs/cgroup. */
int cgroup_cpus(const char *membership, const char *mount);

#endif
