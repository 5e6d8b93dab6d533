"""Eight numbers at once, for kernels whose rows are too short for Numba to vectorise.

A `Lanes` value lives in a register. These functions work only inside a kernel, and check no bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

WIDTH = 8

# Numba passes the first argument itself, which a type checker cannot follow.
_instruction: Callable[[Callable], Callable] = intrinsic


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Register(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), WIDTH))


def _operation(signature: Any, emit: Callable) -> tuple:
    return signature, lambda context, builder, _, values: emit(context, builder, *values)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    return builder.bitcast(first, context.get_value_type(Lanes(kind.dtype)).as_pointer())


@_instruction
def load(_: Any, array: Any, at: Any) -> tuple:
    """array.flat[at : at + 8], of a C-ordered array."""
    return _operation(
        Lanes(array.dtype)(array, types.intp),
        lambda context, builder, *place: builder.load(_address(context, builder, array, *place), align=1),
    )


@_instruction
def store(_: Any, array: Any, at: Any, lanes: Any) -> tuple:
    """array.flat[at : at + 8] = lanes"""

    def emit(context: Any, builder: Any, target: Any, place: Any, values: Any) -> None:
        builder.store(values, _address(context, builder, array, target, place), align=1)

    return _operation(types.void(array, types.intp, Lanes(array.dtype)), emit)


@_instruction
def repeat(_: Any, number: Any) -> tuple:
    def emit(context: Any, builder: Any, value: Any) -> Any:
        empty = context.get_value_type(Lanes(number))(None)
        first = builder.insert_element(empty, value, ir.IntType(32)(0))
        return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return _operation(Lanes(number)(number), emit)


@_instruction
def add_product(_: Any, total: Any, left: Any, right: Any) -> tuple:
    """total + left · right"""
    fused = ["contract"]
    return _operation(
        total(total, total, total),
        lambda _, builder, a, b, c: builder.fadd(a, builder.fmul(b, c, flags=fused), flags=fused),
    )


@_instruction
def minimum(_: Any, left: Any, right: Any) -> tuple:
    """Of signed integers."""
    return _operation(
        left(left, left), lambda _, builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b)
    )


@_instruction
def count_below(_: Any, counts: Any, left: Any, right: Any) -> tuple:
    """counts + (left < right), of signed integers."""
    return _operation(
        counts(counts, counts, counts),
        lambda _, builder, a, b, c: builder.sub(a, builder.sext(builder.icmp_signed("<", b, c), a.type)),
    )
