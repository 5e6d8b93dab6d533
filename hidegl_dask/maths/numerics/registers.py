"""The innermost step of a matrix product: DOWN x ACROSS sums that stay in registers throughout.

Each sum is taken in order, so neither the block's shape nor its place in a matrix changes a result.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from hidegl_dask.maths.numerics.lanes import Lanes, address, call, emitted, fused, instruction, pick, splat

_CHOSEN_FEATURES = getattr(config, "CPU_FEATURES", None)
_FEATURES = (get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES).split(",")

DOWN, ACROSS = (8, 32) if "+avx512f" in _FEATURES else (4, 16)

# Small whole numbers go four to a word where the CPU multiplies bytes. Elsewhere they are floats, which
# hold their sums exactly too.
DIGIT, WORD, BIAS = (np.int8, np.int32, 128) if "+avx512vnni" in _FEATURES else (np.float32, np.float32, 0)

_REGISTER = 16


@instruction
def block_product(_: Any, left: Any, at: Any, right: Any, start: Any, steps: Any) -> tuple:
    """DOWN `Lanes`, of which the i-th is Σ_j left.flat[at + i·steps + j] · right.flat[start + j·ACROSS :].

    Words of four bytes are multiplied byte by byte, and those of `right` count as BIAS more than they are.
    """
    result = types.UniTuple(Lanes(left.dtype, ACROSS), DOWN)
    accumulate: Callable = fused if left.dtype == types.float32 else _add_byte_products

    def emit(context: Any, builder: Any, rows: Any, at: Any, columns: Any, start: Any, steps: Any) -> Any:
        zeros = context.get_value_type(result.dtype)(None)
        sums = [cgutils.alloca_once_value(builder, zeros) for _ in range(DOWN)]
        first = builder.gep(context.make_array(left)(context, builder, rows).data, [at])
        with cgutils.for_range(builder, steps) as loop:
            place = builder.add(start, builder.mul(loop.index, start.type(ACROSS)))
            across = builder.load(address(context, builder, right, columns, place, ACROSS), align=1)
            for row, held in enumerate(sums):
                offset = builder.add(builder.mul(steps, steps.type(row)), loop.index)
                factor = splat(builder, builder.load(builder.gep(first, [offset])), ACROSS)
                builder.store(accumulate(builder, builder.load(held), across, factor), held)
        return context.make_tuple(builder, result, [builder.load(held) for held in sums])

    return emitted(result(left, types.intp, right, types.intp, types.intp), emit)


@instruction
def as_floats(_: Any, sums: Any, excess: Any) -> tuple:
    """Sums of whole numbers, less what BIAS added to each."""

    def emit(context: Any, builder: Any, values: Any, amount: Any) -> Any:
        if sums.dtype == types.float32:
            return values
        exact = builder.sub(values, splat(builder, amount, ACROSS))
        return builder.sitofp(exact, ir.VectorType(ir.FloatType(), ACROSS))

    return emitted(Lanes(types.float32, ACROSS)(sums, types.int32), emit)


def _add_byte_products(builder: Any, sums: Any, across: Any, factor: Any) -> Any:
    # The instruction takes one side as unsigned.
    unsigned = builder.xor(across, across.type([0x80808080 - 2**32] * ACROSS))
    halves = []
    for at in (0, _REGISTER):
        parts = [pick(builder, whole, whole, range(at, at + _REGISTER)) for whole in (sums, unsigned, factor)]
        halves.append(call(builder, "x86.avx512.vpdpbusd.512", parts[0].type, *parts))
    return pick(builder, halves[0], halves[1], range(ACROSS))
