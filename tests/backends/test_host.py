"""The pool is sized by the container's CPU quota as well as by affinity."""

import os

import pytest

from lanewise.backends.cpu.host import usable_cores

VERSION_1 = {"cpu/job/cpu.cfs_period_us": "100000\n"}


@pytest.fixture(autouse=True)
def sixteen_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {}, 16),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/", {"cpu.max": "unreadable"}, 16),
        ("0::/pod/job", {"pod/cpu.max": "200000 100000", "pod/job/cpu.max": "800000 100000"}, 2),
        (
            "4:memory:/job\n3:cpu,cpuacct:/job",
            VERSION_1 | {"cpu/job/cpu.cfs_quota_us": "400000\n"},
            4,
        ),
        ("3:cpu,cpuacct:/job", VERSION_1 | {"cpu/job/cpu.cfs_quota_us": "-1\n"}, 16),
        # A container sees its own group at the top of the mount.
        (
            "4:cpu,cpuacct:/docker/a\n",
            {"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"},
            1,
        ),
    ],
)
def test_the_tightest_limit_counts(tmp_path, membership, files, cores):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


def test_a_system_without_control_groups(tmp_path):
    assert usable_cores(tmp_path) == 16
