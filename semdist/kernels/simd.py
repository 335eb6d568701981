"""Float32 lanes as a Numba value: eight, unless a kernel asks for more.

Numba's own vectoriser needs `fastmath` for a sum, and then picks the order of additions by CPU.
Here the order is written out, so it is the same whether LLVM maps the lanes to AVX-512, AVX, NEON
or plain scalars.
Offsets count elements from the start of a C-contiguous array, and are not checked.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes{count}")


lanes = _Lanes(LANES)


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.FloatType(), kind.count))


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def aligned_zeros(rows: int, width: int, dtype: Any = np.float32) -> np.ndarray:
    """Zeros that start on a cache line, so that no load of lanes straddles two."""
    size = rows * width * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    skip = -raw.ctypes.data % 64
    return raw[skip : skip + size].view(dtype).reshape(rows, width)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(array.shape[0], array.shape[1], array.dtype)
    copy[:] = array
    return copy


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), pointee.as_pointer())


def _shuffle(builder: Any, a: Any, b: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, len(picks)), picks))


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    dtype, floats = signature.args[0].dtype, context.get_value_type(signature.return_type)
    stored = ir.VectorType(context.get_value_type(dtype), floats.count)
    value = builder.load(_address(context, builder, signature, args, stored), align=1)
    return value if dtype == types.float32 else builder.uitofp(value, floats)


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Eight elements of a float32 or uint16 array, as floats."""
    known = array.dtype in (types.float32, types.uint16)
    return (lanes(array, types.intp), _load) if known else None


@intrinsic(prefer_literal=True)
def load_many(typing: Any, array: Any, offset: Any, count: Any) -> Any:
    """A constant `count` of elements of a float32 array, in as many registers as they need."""
    kind = _Lanes(count.literal_value)
    return (kind(array, types.intp, count), _load) if array.dtype == types.float32 else None


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=1)

    known = array.dtype == types.float32 and isinstance(value, _Lanes)
    return (types.void(array, types.intp, value), emit) if known else None


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start loading a cache line. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), emit


def _splat(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    floats = context.get_value_type(signature.return_type)
    one = builder.insert_element(ir.Constant(floats, ir.Undefined), args[0], _INT(0))
    return _shuffle(builder, one, one, [0] * floats.count)


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One number in every lane."""
    return lanes(types.float32), _splat


@intrinsic(prefer_literal=True)
def splat_many(typing: Any, value: Any, count: Any) -> Any:
    """One number in a constant `count` of lanes."""
    return _Lanes(count.literal_value)(types.float32, count), _splat


@intrinsic
def join(typing: Any, low: Any, high: Any) -> Any:
    """Two sets of eight lanes side by side: one register of AVX-512, or still two of AVX."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[1], list(range(2 * LANES)))

    return _Lanes(2 * LANES)(lanes, lanes), emit


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the CPU can."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type] * 3)
        name = f"llvm.fmuladd.v{a.count}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return (a(a, a, a), emit) if isinstance(a, _Lanes) else None


def _arithmetic(instruction: str) -> Any:
    def operation(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args)

        return (a(a, a), emit) if isinstance(a, _Lanes) else None

    return intrinsic(operation)


add, subtract, multiply, divide = map(_arithmetic, ("fadd", "fsub", "fmul", "fdiv"))


@intrinsic
def clip(typing: Any, value: Any, low: Any, high: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, low, high = args
        value = builder.select(builder.fcmp_ordered(">", low, value), low, value)
        return builder.select(builder.fcmp_ordered("<", high, value), high, value)

    return (value(value, value, value), emit) if isinstance(value, _Lanes) else None


@intrinsic
def sums(typing: Any, array: Any, offset: Any) -> Any:
    """From eight sets of lanes in a row in a float32 array, the lanes that hold the sum of each."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _address(context, builder, signature, args, _FLOATS)
        level = [builder.load(builder.gep(first, [_INT(i)]), align=1) for i in range(LANES)]
        # Adding neighbouring lanes would compile to `haddps`, which is slow.
        singles = [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]
        pairs = [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]
        halves = [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]
        for picks in singles, pairs, halves:
            level = [
                builder.fadd(*(_shuffle(builder, a, b, pick) for pick in picks))
                for a, b in zip(level[::2], level[1::2], strict=True)
            ]
        return level[0]

    return (lanes(array, types.intp), emit) if array.dtype == types.float32 else None


@intrinsic
def running_sums(typing: Any, value: Any) -> Any:
    """Lane i becomes the sum of lanes 0 to i."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, zeros = args[0], ir.Constant(_FLOATS, None)
        for shift in 1, 2, 4:
            picks = [lane - shift if lane >= shift else LANES for lane in range(LANES)]
            total = builder.fadd(total, _shuffle(builder, total, zeros, picks))
        return total

    return lanes(lanes), emit


@intrinsic
def count_below(typing: Any, value: Any, limit: Any) -> Any:
    """How many lanes of `value` are less than those of `limit`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(LANES))
        return builder.ctpop(builder.zext(bits, context.get_value_type(types.intp)))

    return types.intp(lanes, lanes), emit
