import os

import pytest

from lanewise.backends.cpu.host import usable_cores

CGROUPS = {
    "none": (64, {}),
    "v2, no limit": (64, {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "max 100000\n"}),
    "v2, a fraction": (3, {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "250000 100000"}),
    "v2, a tighter parent": (
        2,
        {
            "proc/self/cgroup": "0::/pod/job\n",
            "sys/fs/cgroup/pod/cpu.max": "200000 100000\n",
            "sys/fs/cgroup/pod/job/cpu.max": "800000 100000\n",
        },
    ),
    "v1, mounted at the container's own group": (
        1,
        {
            "proc/self/cgroup": "5:memory:/a\n4:cpu,cpuacct:/docker/a\n",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000\n",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
        },
    ),
}


@pytest.mark.parametrize(("cores", "files"), CGROUPS.values(), ids=CGROUPS)
def test_cores_are_capped_by_the_quota(cores, files, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores
