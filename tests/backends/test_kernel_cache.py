"""Compiled kernels are reused, in memory and from disk, and a bad cache only ever costs time."""

import os
import stat

import pytest

from lanewise.backends import disk_cache
from tests.support.process import reads_proc, report_of, run_python, start_python

# Checks its own answers, and reports how many kernels LLVM had to compile for them.
WORK = """
    x = np.arange(600_000, dtype=np.int32).reshape(-1, 100)
    assert (lw.multiply(x, x, overflow="wrap") == x * x).all()
    assert (lw.reduce(x, "sum", 0) == x.sum(0)).all()
    report(lw.system_info().kernels_compiled)
"""

DAMAGE = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "first_bit_flipped": lambda data: flip(data, 0),
    "middle_bit_flipped": lambda data: flip(data, len(data) // 2),
    "last_bit_flipped": lambda data: flip(data, len(data) - 1),
}


def flip(data, index):
    return data[:index] + bytes([data[index] ^ 0x10]) + data[index + 1 :]


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def compiles(cache):
    return run_python(WORK, LANEWISE_CACHE_DIR=cache)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "not" / "yet" / "made"


def test_racing_processes_fill_an_empty_cache_for_the_next(cache):
    racers = [start_python(WORK, LANEWISE_CACHE_DIR=cache) for _ in range(4)]
    assert max([report_of(racer) for racer in racers]) > 0
    assert compiles(cache) == 0


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_a_miss_and_is_replaced(cache, damage):
    cold = compiles(cache)
    for path in entries(cache):
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert compiles(cache) == cold > 0
    assert compiles(cache) == 0


def test_a_sound_entry_under_another_name_is_a_miss(cache):
    cold = compiles(cache)
    paths = entries(cache)
    contents = [path.read_bytes() for path in paths]
    for path, data in zip(paths, contents[1:] + contents[:1], strict=True):
        path.write_bytes(data)
    assert compiles(cache) == cold


def test_the_cache_is_private_whatever_the_umask(cache):
    run_python(f"\n    os.umask(0){WORK}", LANEWISE_CACHE_DIR=cache)
    assert entries(cache)
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (cache, *cache.rglob("*"))} == {0}


def test_entries_that_others_could_have_written_are_not_run(cache):
    cold = compiles(cache)
    for path in (cache, *cache.rglob("*")):
        path.chmod(0o777)
    assert compiles(cache) == cold


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    assert compiles(tmp_path / "file" / "cache") > 0


def test_a_folder_that_cannot_be_written(cache):
    cache.mkdir(mode=0o500, parents=True)
    # Permissions do not bind root, but a limit on the size of files does.
    no_writes = "\n    import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    assert run_python(no_writes + WORK, LANEWISE_CACHE_DIR=cache, PYTHONDONTWRITEBYTECODE=1) > 0
    assert entries(cache) == []


def test_the_least_recently_used_entries_make_room(cache, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(cache))
    monkeypatch.setattr(disk_cache, "LIMIT_BYTES", 2**20)
    code, keys = bytes(4000), [f"{number:064x}" for number in range(600)]
    for key in keys:
        disk_cache.write(key, code)
        assert disk_cache.read(keys[0]) == code
    assert sum(map(os.path.getsize, entries(cache))) <= disk_cache.LIMIT_BYTES
    assert (disk_cache.read(keys[1]), disk_cache.read(keys[-1])) == (None, code)


def test_kernels_in_memory_are_bounded_and_configured_ones_stay_loaded(cache):
    script = """
        from lanewise.backends.cpu.codegen import jit
        jit._KERNELS_IN_MEMORY = 4
        x = np.ones(3, np.float32)
        op = lw.add.configure(x, x)
        for amount in range(12):
            assert lw.elementwise(lambda x: x * x + amount)(x)[0] == 1 + amount
        report([lw.system_info().kernels_in_memory, op.run(x, x).tolist()])
    """
    assert run_python(script, LANEWISE_CACHE_DIR=cache) == [4, [2, 2, 2]]


def test_system_info_describes_the_cache(cache):
    script = """
        lw.add(np.ones(3), np.ones(3))
        info = lw.system_info()
        report([str(info.cache_dir), info.cache_entries, info.cache_bytes, info.cache_limit_bytes])
    """
    folder, count, size, limit = run_python(script, LANEWISE_CACHE_DIR=cache)
    assert (folder, count) == (str(cache), len(entries(cache)))
    assert 0 < size == sum(path.stat().st_size for path in entries(cache)) < limit


@reads_proc
@pytest.mark.parametrize(
    "call",
    [
        "lw.multiply(x, x[0])",
        "lw.reduce(x, 'sum', -1)",
        "lw.reduce(x, 'argmax', 0)",
        "lw.l2_normalize(x)",
        "lw.batch_norm(x, x[0], x[0], epsilon=1e-5 * len(x))",
        "lw.fuse_batch_norm(x, data[: len(x)], data[: len(x)], epsilon=1e-5)",
    ],
)
def test_a_thousand_shapes_need_few_kernels_and_no_more_memory(cache, call):
    script = f"""
        data = np.ones(200 * 200, np.float32)
        shapes = [(rows, columns) for rows in range(1, 200) for columns in range(1, 200)]
        np.random.default_rng(0).shuffle(shapes)

        def resident_bytes_after(shapes):
            for rows, columns in shapes:
                x = data[: rows * columns].reshape(rows, columns)
                {call}
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")

        first = resident_bytes_after(shapes[:1000])
        kernels = lw.system_info().kernels_compiled
        report([kernels, resident_bytes_after(shapes[1000:3000]) - first])
    """
    kernels, growth = run_python(script, LANEWISE_CACHE_DIR=cache)
    assert kernels <= 20
    assert growth < 6 * 2**20
