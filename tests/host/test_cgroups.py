"""The CPU quota, read from made-up trees of control groups."""

import ctypes

import pytest

NONE = 2**31 - 1


def older(folder, quota):
    return {f"cpu/{folder}cpu.cfs_quota_us": quota, f"cpu/{folder}cpu.cfs_period_us": "100000"}


@pytest.fixture(scope="module")
def cgroup_cpus(compiled):
    return ctypes.CDLL(compiled("csrc/platform/cgroups.c")).cgroup_cpus


@pytest.mark.parametrize(
    ("groups", "files", "cpus"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, NONE),
        ("0::/", {"cpu.max": "5 0"}, NONE),
        ("0::/", {}, NONE),
        ("0::/a/b", {"a/cpu.max": "30 10", "a/b/cpu.max": "max 10"}, 3),
        ("0::/a/b", {"a/cpu.max": "30 10", "a/b/cpu.max": "20 10", "c/cpu.max": "1 10"}, 2),
        ("0::/a:b c", {"a:b c/cpu.max": "40 10"}, 4),
        ("3:cpuset:/x\n2:cpu,cpuacct:/a\n0::/", older("a/", "400000") | older("x/", "1"), 4),
        ("2:cpuacct,cpu:/docker/0123abcd", older("", "150000"), 2),
        ("2:cpu:/", older("", "-1"), NONE),
        ("", {"cpu.max": "1 1"}, NONE),
    ],
)
def test_the_quota_is_the_tightest_above_the_process(cgroup_cpus, tmp_path, groups, files, cpus):
    for name, text in {"groups": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroup_cpus(bytes(tmp_path / "groups"), bytes(tmp_path)) == cpus
