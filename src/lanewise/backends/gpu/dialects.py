"""All that differs between OpenCL C and CUDA C++. Each prelude defines the same few names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from lanewise.lang.statements import Primitive


class Dialect(NamedTuple):
    prelude: str
    float64_prelude: str
    heading: str  # Of a kernel for groups of {size} threads.
    global_space: str
    local_space: str  # Of a pointer.
    local_array: str
    vector: str  # Defines {name} as {lanes} of {element}, aligned to its {size}.
    lane: str
    primitives: Mapping[Primitive, str]


def _typedefs(byte: str, long: str) -> str:
    names = {8: byte, 16: "short", 32: "int", 64: long}
    return "".join(
        f"typedef {name} i{bits}; typedef unsigned {name.removeprefix('signed ')} u{bits};\n"
        for bits, name in names.items()
    )


# Contraction is off in both, so that a float on its way to an integer is the same everywhere.
OPENCL = Dialect(
    prelude=_typedefs("char", "long")
    + """#pragma OPENCL FP_CONTRACT OFF
typedef float f32;
#define from_bits32 as_float
#define to_bits32 as_uint
f32 from_half(u16 bits) { return vload_half(0, (const __private half*)&bits); }
u16 to_half(f32 x) { u16 bits; vstore_half_rte(x, 0, (__private half*)&bits); return bits; }
""",
    float64_prelude="""#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#define from_bits64 as_double
#define to_bits64 as_ulong
""",
    heading="__kernel __attribute__((reqd_work_group_size({size}, 1, 1))) void",
    global_space="__global ",
    local_space="__local ",
    local_array="__local u64",
    vector="typedef {builtin}{lanes} {name};",
    lane="{vector}.s{lane:x}",
    primitives={
        Primitive.GROUP_NUMBER: "get_group_id(0)",
        Primitive.THREAD_NUMBER: "get_local_id(0)",
        Primitive.BARRIER: "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    },
)

CUDA = Dialect(
    prelude=_typedefs("signed char", "long long")
    + """typedef float f32;
#define from_bits32 __uint_as_float
#define to_bits32 __float_as_uint
__device__ f32 from_half(u16 h) { f32 x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }
__device__ u16 to_half(f32 x) { u16 h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
""",
    float64_prelude="""typedef double f64;
#define from_bits64(bits) __longlong_as_double((i64)(bits))
#define to_bits64(x) ((u64)__double_as_longlong(x))
""",
    heading='extern "C" __global__ void __launch_bounds__({size})',
    global_space="",
    local_space="",
    local_array="__shared__ u64",
    vector="struct __align__({size}) {name} {{ {element} lane[{lanes}]; }};",
    lane="{vector}.lane[{lane}]",
    primitives={
        Primitive.GROUP_NUMBER: "blockIdx.x",
        Primitive.THREAD_NUMBER: "threadIdx.x",
        Primitive.BARRIER: "__syncthreads()",
    },
)
