"""The register tile: a few rows of `left` against one panel of `right`, summed in registers.

Each shape of tile is a function of its own, which every product and every epilogue shares.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from lanewise.backends.cpu.host import CACHE_LINE
from lanewise.backends.cpu.targets import Target, host_target
from lanewise.backends.planning.nest import ceil_div
from lanewise.lang.builder import Builder
from lanewise.lang.records import Field, Record, word
from lanewise.lang.statements import Function, Primitive
from lanewise.lang.types import POINTER, Type
from lanewise.lang.values import Literal, Value, multiply_add, spread
from lanewise.lang.vectors import Shuffle

# Each row takes a general register for its address.
MOST_ROWS = 8
_WIDEST = 5
_UNROLL = 4
# Two multiply-adds or loads start in each cycle, and a multiply-add takes four.
_PER_CYCLE, _LATENCY = 2, 4


class Segment(Record):
    """A stretch of the sum over which `left` has no gaps. Offsets are in bytes."""

    start = Field()
    whole = Field()  # Where the unrolled loop ends.
    stop = Field()
    right = Field()  # In a panel, where each segment follows the last.
    in_block = Field()  # How many segments its block has.


class Pass(Record):
    """What the tiles of one pass down a panel have in common."""

    segments = Field(POINTER)
    segments_end = Field(POINTER)
    panel_bytes = Field()
    sums_stride = Field()
    adds = Field()  # To the sums that are there, rather than replacing them.
    # Each tile fetches a little of the next panel, which may be in main memory.
    ahead = Field(POINTER)
    ahead_step = Field()


@dataclass(frozen=True)
class RegisterTile:
    """Traces `kernel(pass, left, row_offsets, panel, sums)`. A low tile may span several panels."""

    type: Type
    rows: int
    vectors: int
    panel_vectors: int

    def __call__(self, target: Target | None = None) -> Function:
        target, k = target or host_target(), Builder("kernel", *[POINTER] * 5)
        job, (left, row_offsets, panel, sums) = Pass(k, k.parameters[0]), k.parameters[1:]
        vector, itemsize = self.type.times(target.lanes(self.type)), self.type.itemsize
        totals = [
            [k.variable(Literal(vector, 0)) for _ in range(self.vectors)] for _ in range(self.rows)
        ]
        ahead, ahead_step, panel_bytes = k.variable(job.ahead), job.ahead_step, job.panel_bytes
        places = [divmod(column, self.panel_vectors) for column in range(self.vectors)]
        starts = [left + word(k, row_offsets, row) for row in range(self.rows)]

        def add_terms(at: Value, weights: Value, count: int) -> None:
            rows = [row + at for row in starts]
            # Where a lane can be a factor, one load serves a row for several terms.
            shares_loads = target.multiplies_by_lane and count > 1
            runs = [k.load(vector, row) for row in rows if shares_loads]
            fetches = prefetch_count(self.type, self.panel_vectors, target) if count > 1 else 0
            for term in range(count):
                for _ in range(term, fetches, count):
                    k.do(Primitive.PREFETCH_FAR, ahead.get())
                    ahead.set(ahead.get() + ahead_step)
                first = weights + term * self.panel_vectors * target.vector_bytes
                factors = [
                    k.load(vector, first + panel_bytes * number + place * target.vector_bytes)
                    for number, place in places
                ]
                for row, row_totals in enumerate(totals):
                    value: Value
                    if shares_loads:
                        value = Shuffle([runs[row]], [term] * vector.lanes)
                    else:
                        value = spread(k.load(self.type, rows[row] + term * itemsize), vector.lanes)
                    for total, factor in zip(row_totals, factors, strict=True):
                        total.set(add_product(total.get(), value, factor))

        weights, unroll = k.variable(panel), terms_at_once(self.type, target)
        segment = k.variable(job.segments)
        with k.forever():
            stretch = Segment(k, segment.get())
            first, whole, last = stretch.start, stretch.whole, stretch.stop
            for count, start, stop in (unroll, first, whole), (1, whole, last):
                with k.loop(stop, start=start, step=count * itemsize) as at:
                    add_terms(at, weights.get(), count)
                    weights.set(weights.get() + count * self.panel_vectors * target.vector_bytes)
            segment.set(stretch.address + Segment.size)
            k.leave_if(segment.get() == job.segments_end)
        job.ahead, stride = ahead.get(), job.sums_stride

        def write(adding: bool) -> None:
            for row, row_totals in enumerate(totals):
                for column, total in enumerate(row_totals):
                    address = sums + stride * row + column * target.vector_bytes
                    value = total.get()
                    k.store(address, value + k.load(vector, address) if adding else value)

        with k.when(job.adds != 0):
            write(adding=True)
        with k.otherwise():
            write(adding=False)
        return k.finish()


def add_product(total: Value, a: Value, b: Value) -> Value:
    return multiply_add(a, b, total) if total.type.is_float else total + a * b


def terms_at_once(type: Type, target: Target) -> int:
    return target.lanes(type) if target.multiplies_by_lane else _UNROLL


def prefetch_count(type: Type, vectors: int, target: Target) -> int:
    """Of the next panel, in each turn of the unrolled loop. A few tiles fetch all of it."""
    if target.is_arm:
        return 1
    # One in each term also keeps LLVM from mixing the terms, and so from spilling.
    return terms_at_once(type, target) * ceil_div(vectors * target.vector_bytes, 4 * CACHE_LINE)


def tile_rows(vectors: int, target: Target) -> int:
    """The most rows whose totals fit in registers, beside one term's factors."""
    free = target.registers - vectors
    if target.multiplies_by_lane:
        return min(free // (vectors + 1), MOST_ROWS)
    return min((free - (1 if target.fuses else 3)) // vectors, MOST_ROWS)


def panels_spanned(rows: int, vectors: int, target: Target) -> int:
    """Enough panels of so many `vectors` to keep the adders busy with very few rows."""
    count = ceil_div(_PER_CYCLE * _LATENCY, rows * vectors)
    return max(n for n in range(1, count + 1) if n == 1 or tile_rows(n * vectors, target) >= rows)


@lru_cache(maxsize=256)
def panel_vectors(vectors: int, target: Target) -> int:
    """The width of panel that covers so many vectors of columns in the fewest cycles."""

    def cycles_per_row(width: int) -> float:
        rows, count = tile_rows(width, target), ceil_div(vectors, width)
        widths = [(width, count - 1), (vectors - (count - 1) * width, 1)]
        return sum(times * _cycles(rows, each) for each, times in widths) / rows

    widths = [w for w in range(1, min(vectors, _WIDEST) + 1) if tile_rows(w, target) >= w]
    return min(widths, key=cycles_per_row)


def _cycles(rows: int, vectors: int) -> float:
    """For one term. Loads that fit beside the arithmetic are nearly free."""
    loads = rows + 2 * vectors  # The panel comes from the second-level cache.
    return max(rows * vectors / _PER_CYCLE, loads / _PER_CYCLE, _LATENCY) + loads / 32
