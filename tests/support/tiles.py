"""The register tiles' assembly on every target, read with no need to run it."""

import re

from lanewise.backends.cpu.codegen import llvm
from lanewise.backends.cpu.codegen.emit import emit_module
from lanewise.backends.cpu.schedules.contract.tile import RegisterTile, panel_vectors, tile_rows

PRODUCT = re.compile(r"\b(fmla|vfmadd\w+|mulp[sd])\b")
SPILL = re.compile(r"\bsp\b|mm\d.*%rsp|%rsp.*mm\d")  # On x86, of a vector.


def tallest_tiles(target, type):
    """One for each width of panel that some number of columns is given."""
    widths = sorted({panel_vectors(vectors, target) for vectors in range(1, 257)})
    return [RegisterTile(type, tile_rows(width, target), width, width) for width in widths]


def hot_loop(tile, target):
    """The instructions of the basic block with the most products."""
    text = llvm.assembly(emit_module([tile(target)], target), target)
    blocks = re.findall(r"^(\.LBB\w+):.*\n((?:\t.*\n)*?\t\S+\t\1\n)", text, re.MULTILINE)
    return max((body for _, body in blocks), key=lambda body: len(PRODUCT.findall(body)))
