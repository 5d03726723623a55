"""Prints llvm-mca's estimate of each float32 register tile, as a share of the FMA peak.

Run `python -m tools.tile_cycles` from the repository, with llvm-mca 22 on the PATH.
"""

import re
import subprocess

from lanewise.backends.cpu.targets import TARGETS
from lanewise.lang.types import F32
from tests.support.tiles import PRODUCT, hot_loop, tallest_tiles

# For each target, some processors and the multiply-adds that each starts in a cycle.
PROCESSORS = {
    "neon": {"neoverse-n1": 2, "neoverse-n2": 2, "neoverse-v1": 4, "neoverse-v2": 4},
    "avx2": {"skylake": 2, "alderlake": 2},
    "avx512": {"skylake-avx512": 2},
}
ITERATIONS = 200


def cycles(loop, target, processor):
    triple = "aarch64" if target.is_arm else "x86_64"
    command = ["llvm-mca", f"-mtriple={triple}", f"-mcpu={processor}", f"-iterations={ITERATIONS}"]
    report = subprocess.run(command, input=loop, capture_output=True, text=True, check=True).stdout
    return int(re.search(r"Total Cycles: +(\d+)", report)[1]) / ITERATIONS


if __name__ == "__main__":
    for target in (target for target in TARGETS if target.name in PROCESSORS):
        for tile in tallest_tiles(target, F32):
            loop = hot_loop(tile, target)
            shares = [
                f"{name} {len(PRODUCT.findall(loop)) / rate / cycles(loop, target, name):.0%}"
                for name, rate in PROCESSORS[target.name].items()
            ]
            columns = tile.vectors * target.lanes(F32)
            print(f"{target.name} {tile.rows} x {columns}:", ", ".join(shares))
