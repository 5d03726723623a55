import os
import time
from pathlib import Path

import pytest

from lanewise.bench import interference


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
def test_only_other_processes_on_our_cores_count(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    stat = tmp_path / "stat"
    monkeypatch.setattr(interference, "_STAT", stat)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {1})

    def after(seconds: int, busy: int, ours: int) -> None:
        ticks = busy * os.sysconf("SC_CLK_TCK")
        stat.write_text(f"cpu0 {9 * ticks} 0 0 0\ncpu1 {ticks} 0 0 {seconds}\nctxt 5\n")
        monkeypatch.setattr(time, "perf_counter", lambda: seconds)
        monkeypatch.setattr(time, "process_time", lambda: ours)

    after(0, busy=0, ours=0)
    meter = interference.InterferenceMeter()
    after(10, busy=9, ours=4)
    assert meter.cores() == 0.5
