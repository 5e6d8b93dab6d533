"""Many numbers at once, for kernels that Numba cannot vectorise by itself.

A `Lanes` value lives in registers, as many as this CPU needs for it, and has `+`, `-`, `*`, `min` and `max`.
Each lane is rounded as a single number would be, so results do not depend on the registers' size.
These functions work only inside a kernel, take C-ordered arrays by flat position, and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# A width must be a constant. Numba passes the first argument itself, which a type checker cannot follow.
instruction: Callable[[Callable], Callable] = intrinsic(prefer_literal=True)

CACHE_LINE = 64
RUN = 16
"""How many coordinates of a row the kernels take at once."""

_INDEX = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _Registers(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), kind.width))


def emitted(signature: Any, emit: Callable) -> tuple:
    """What an `instruction` returns: `emit(context, builder, *arguments)` writes its code."""
    return signature, lambda context, builder, _, values: emit(context, builder, *values)


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call one of LLVM's own functions."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


def address(context: Any, builder: Any, kind: Any, array: Any, at: Any, width: int) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    return builder.bitcast(first, context.get_value_type(Lanes(kind.dtype, width)).as_pointer())


def splat(builder: Any, value: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, width)(None), value, _INDEX(0))
    return pick(builder, first, first, [0] * width)


def pick(builder: Any, left: Any, right: Any, places: Any) -> Any:
    """Some lanes of `left` followed by `right`."""
    return builder.shuffle_vector(left, right, ir.VectorType(_INDEX, len(places))(list(places)))


def fused(builder: Any, total: Any, left: Any, right: Any) -> Any:
    return call(builder, f"fmuladd.{_suffix(total)}", total.type, left, right, total)


def _suffix(lanes: Any) -> str:
    return f"v{lanes.type.count}{lanes.type.element.intrinsic_name}"


def _lesser(builder: Any, left: Any, right: Any) -> Any:
    if isinstance(left.type.element, ir.IntType):
        return builder.icmp_signed("<", left, right)
    return builder.fcmp_ordered("<", left, right)


def _first(builder: Any, count: Any, width: int) -> Any:
    return _lesser(builder, ir.VectorType(_INDEX, width)(list(range(width))), splat(builder, count, width))


def _as_stored(context: Any, builder: Any, values: Any, lanes: Lanes, array: Any) -> Any:
    if lanes.dtype == array.dtype:
        return values
    return builder.fptosi(values, context.get_value_type(Lanes(array.dtype, lanes.width)))


def _whole_or_part(builder: Any, count: Any, width: int) -> Any:
    """Two branches, since on some CPUs a mask is slow even when it hides nothing."""
    return builder.if_else(builder.icmp_signed(">=", count, _INDEX(width)))


_ARITHMETIC: dict[Any, Callable] = {
    operator.add: lambda builder, a, b: builder.fadd(a, b),
    operator.sub: lambda builder, a, b: builder.fsub(a, b),
    operator.mul: lambda builder, a, b: builder.fmul(a, b),
    min: lambda builder, a, b: builder.select(_lesser(builder, a, b), a, b),
    max: lambda builder, a, b: builder.select(_lesser(builder, b, a), a, b),
}


def _define(function: Callable, emit: Callable) -> None:
    type_callable(function)(lambda _: lambda a, b: a if isinstance(a, Lanes) and a == b else None)
    lower_builtin(function, Lanes, Lanes)(lambda _, builder, __, values: emit(builder, *values))


for _function, _emit in _ARITHMETIC.items():
    _define(_function, _emit)


@instruction
def load(_: Any, array: Any, at: Any, width: Any) -> tuple:
    """array.flat[at : at + width]"""

    def emit(context: Any, builder: Any, source: Any, place: Any, _: Any) -> Any:
        return builder.load(address(context, builder, array, source, place, width.literal_value), align=1)

    return emitted(Lanes(array.dtype, width.literal_value)(array, types.intp, width), emit)


@instruction
def load_some(_: Any, array: Any, at: Any, count: Any, width: Any) -> tuple:
    """`load` of the first `count` lanes only. The others are zero."""
    kind = Lanes(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, source: Any, place: Any, wanted: Any, _: Any) -> Any:
        first = address(context, builder, array, source, place, kind.width)
        zeros, mask = context.get_value_type(kind)(None), _first(builder, wanted, kind.width)
        held = cgutils.alloca_once(builder, zeros.type)
        with _whole_or_part(builder, wanted, kind.width) as (whole, part):
            with whole:
                builder.store(builder.load(first, align=1), held)
            with part:
                name = f"masked.load.{_suffix(zeros)}.p0"
                builder.store(call(builder, name, zeros.type, first, _INDEX(1), mask, zeros), held)
        return builder.load(held)

    return emitted(kind(array, types.intp, types.int32, width), emit)


@instruction
def store(_: Any, array: Any, at: Any, lanes: Any) -> tuple:
    """array.flat[at : at + width] = lanes. Floats that go into an array of integers must be whole."""

    def emit(context: Any, builder: Any, target: Any, place: Any, values: Any) -> None:
        values = _as_stored(context, builder, values, lanes, array)
        builder.store(values, address(context, builder, array, target, place, lanes.width), align=1)

    return emitted(types.void(array, types.intp, lanes), emit)


@instruction
def store_some(_: Any, array: Any, at: Any, count: Any, lanes: Any) -> tuple:
    """`store` of the first `count` lanes only."""

    def emit(context: Any, builder: Any, target: Any, place: Any, wanted: Any, values: Any) -> None:
        first = address(context, builder, array, target, place, lanes.width)
        values = _as_stored(context, builder, values, lanes, array)
        mask = _first(builder, wanted, lanes.width)
        with _whole_or_part(builder, wanted, lanes.width) as (whole, part):
            with whole:
                builder.store(values, first, align=1)
            with part:
                name = f"masked.store.{_suffix(values)}.p0"
                call(builder, name, ir.VoidType(), values, first, _INDEX(1), mask)

    return emitted(types.void(array, types.intp, types.int32, lanes), emit)


@instruction
def prefetch(_: Any, matrix: Any, row: Any) -> tuple:
    """Start to bring a row of a matrix into the cache."""

    def emit(context: Any, builder: Any, source: Any, index: Any) -> None:
        array = context.make_array(matrix)(context, builder, source)
        size = builder.extract_value(array.strides, 0)
        first = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [builder.mul(index, size)])
        line = size.type(CACHE_LINE)
        end = builder.add(size, size.type(CACHE_LINE - 1))
        with cgutils.for_range_slice(builder, size.type(0), end, line) as (at, _):
            place = builder.gep(first, [at])
            call(builder, "prefetch.p0", ir.VoidType(), place, _INDEX(0), _INDEX(2), _INDEX(1))

    return emitted(types.void(matrix, types.intp), emit)


@instruction
def repeat(_: Any, number: Any, width: Any) -> tuple:
    return emitted(
        Lanes(number, width.literal_value)(number, width),
        lambda _, builder, value, __: splat(builder, value, width.literal_value),
    )


@instruction
def add_product(_: Any, total: Any, left: Any, right: Any) -> tuple:
    """total + left · right"""
    return emitted(total(total, total, total), lambda _, builder, *values: fused(builder, *values))


@instruction
def converted(_: Any, lanes: Any, like: Any) -> tuple:
    """Numbers as floats of the type of the number `like`."""
    kind = Lanes(like, lanes.width)

    def emit(context: Any, builder: Any, values: Any, _: Any) -> Any:
        if isinstance(lanes.dtype, types.Integer):
            convert = builder.sitofp if lanes.dtype in types.signed_domain else builder.uitofp
        else:
            convert = builder.fpext if lanes.dtype.bitwidth < like.bitwidth else builder.fptrunc
        return convert(values, context.get_value_type(kind))

    return emitted(kind(lanes, like), emit)


def _each_lane(name: str) -> Callable:
    def apply(_: Any, lanes: Any) -> tuple:
        return emitted(lanes(lanes), lambda _, builder, a: call(builder, f"{name}.{_suffix(a)}", a.type, a))

    return instruction(apply)


def _across_lanes(combine: Callable) -> Callable:
    def apply(_: Any, lanes: Any) -> tuple:
        def emit(_: Any, builder: Any, values: Any) -> Any:
            while half := values.type.count // 2:
                low, high = (pick(builder, values, values, range(at, at + half)) for at in (0, half))
                values = _ARITHMETIC[combine](builder, low, high)
            return builder.extract_element(values, _INDEX(0))

        return emitted(lanes.dtype(lanes), emit)

    return instruction(apply)


magnitudes, rounded, roots = map(_each_lane, ("fabs", "rint", "sqrt"))
total, largest = _across_lanes(operator.add), _across_lanes(max)


@instruction
def at_most(_: Any, left: Any, right: Any) -> tuple:
    """An integer whose bit i tells whether left[i] <= right[i]."""

    def emit(_: Any, builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(left.width))
        return builder.zext(bits, ir.IntType(64))

    return emitted(types.int64(left, left), emit)


@instruction
def lowest_bit(_: Any, bits: Any) -> tuple:
    """The place of the lowest bit that is set."""
    return emitted(types.int64(types.int64), lambda _, builder, a: builder.cttz(a, cgutils.true_bit))


def aligned(size: int, dtype: Any, fill: Any = 0) -> np.ndarray:
    """Memory that starts on a cache line, since loads that straddle two are slower. None fills nothing."""
    itemsize = np.dtype(dtype).itemsize
    room = np.empty(size + CACHE_LINE // itemsize, dtype)
    if fill is not None:
        room.fill(fill)
    return room[-room.ctypes.data % CACHE_LINE // itemsize :][:size]
