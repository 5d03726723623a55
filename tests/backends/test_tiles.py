"""The register tile keeps everything in registers, on targets that this machine lacks too."""

import pytest

from lanewise.backends.cpu.schedules.contract.tile import terms_at_once
from lanewise.backends.cpu.targets import TARGETS
from lanewise.lang.types import F32, F64
from tests.support.tiles import PRODUCT, SPILL, hot_loop, tallest_tiles


@pytest.mark.parametrize("type", [F32, F64], ids=str)
@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
def test_no_tile_spills(target, type):
    for tile in tallest_tiles(target, type):
        loop = hot_loop(tile, target)
        assert len(PRODUCT.findall(loop)) == tile.rows * tile.vectors * terms_at_once(type, target)
        assert not SPILL.search(loop), loop
