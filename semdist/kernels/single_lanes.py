"""Changing, reading and searching single lanes.

A vector load waits until an earlier scalar store to its bytes has retired, which would keep the
CPU from overlapping two tokens. So `put` and `bump` write all eight lanes, which it can forward.
Their arrays are C-contiguous with a multiple of LANES elements, and offsets are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from semdist.kernels.simd import LANES, lanes

SEARCHED = 32

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)


def _everywhere(builder: Any, value: Any, count: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    one = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(_INT, count), None))


def _around(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    """The address of the eight elements around an offset, and a mask with ones in its lane.

    The mask comes from a table. Given a comparison, LLVM emits a masked store, which is slow.
    """
    array, offset = signature.args[0], args[1]
    number = ir.IntType(array.dtype.bitwidth)
    kind = ir.VectorType(number, LANES)
    rows = [kind([-(lane == row) for lane in range(LANES)]) for row in range(LANES)]
    masks = context.insert_unique_const(
        builder.module, f"lane_masks_{number}", ir.Constant.literal_array(rows)
    )
    mask = builder.gep(masks, [_INT(0), builder.and_(offset, offset.type(LANES - 1))])
    data = context.make_array(array)(context, builder, args[0]).data
    first = builder.gep(data, [builder.and_(offset, offset.type(-LANES))])
    return builder.bitcast(first, kind.as_pointer()), builder.load(mask)


@intrinsic
def put(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Set an element of a float32 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, mask = _around(context, builder, signature, args)
        kept = builder.and_(builder.load(address, align=1), builder.not_(mask))
        fresh = builder.and_(builder.bitcast(_everywhere(builder, args[2]), _INTS), mask)
        builder.store(builder.or_(kept, fresh), address, align=1)

    return types.void(array, types.intp, types.float32), emit


@intrinsic
def bump(typing: Any, array: Any, offset: Any, step: Any) -> Any:
    """Add to an element of an integer array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, mask = _around(context, builder, signature, args)
        step = builder.mul(_everywhere(builder, args[2]), mask)
        builder.store(builder.sub(builder.load(address, align=1), step), address, align=1)

    return types.void(array, types.intp, array.dtype), emit


@intrinsic
def tally_below(typing: Any, tally: Any, value: Any, limit: Any) -> Any:
    """Add 1 to the lanes of `tally` where `value` is below `limit`. It starts as `splat(0.0)`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        below = builder.sext(builder.fcmp_ordered("<", args[1], args[2]), _INTS)
        return builder.bitcast(builder.sub(builder.bitcast(args[0], _INTS), below), args[0].type)

    return lanes(lanes, lanes, lanes), emit


@intrinsic
def tally_at(typing: Any, tally: Any, lane: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = builder.extract_element(builder.bitcast(args[0], _INTS), args[1])
        return builder.zext(count, args[1].type)

    return types.intp(lanes, types.intp), emit


@intrinsic
def last_lane(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(args[0], _INT(LANES - 1))

    return types.float32(lanes), emit


@intrinsic
def gather(typing: Any, values: Any, indices: Any, offset: Any) -> Any:
    """The float32 `values` at eight uint16 `indices`, from `offset` on.

    They are loaded one by one, since on many CPUs the gather instruction is slower.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, indices = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args, args[:2], strict=False)
        )
        gathered = ir.Constant(context.get_value_type(lanes), ir.Undefined)
        for lane in range(LANES):
            index = builder.load(builder.gep(indices, [builder.add(args[2], args[2].type(lane))]))
            value = builder.load(builder.gep(values, [builder.zext(index, args[2].type)]))
            gathered = builder.insert_element(gathered, value, _INT(lane))
        return gathered

    return lanes(values, indices, types.intp), emit


@intrinsic
def first_equal(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Which of SEARCHED elements of an integer array is the first to equal `value`, or SEARCHED."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        wanted = _everywhere(builder, args[2], SEARCHED)
        address = builder.bitcast(builder.gep(data, [args[1]]), wanted.type.as_pointer())
        equal = builder.icmp_unsigned("==", builder.load(address, align=1), wanted)
        first = builder.cttz(builder.bitcast(equal, ir.IntType(SEARCHED)), ir.IntType(1)(0))
        return builder.zext(first, args[1].type)

    return types.intp(array, types.intp, array.dtype), emit


@intrinsic
def sums_and_total(typing: Any, value: Any) -> Any:
    """The running sums of the lanes, and their total in every lane.

    Shuffles within a half of a register are the quickest, so each half is summed by itself first.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def moved(value: Any, picks: list[int]) -> Any:
            return builder.shuffle_vector(value, value.type(None), _INTS(picks))

        sums, zero = args[0], LANES
        for picks in [zero, 0, 1, 2, zero, 4, 5, 6], [zero, zero, 0, 1, zero, zero, 4, 5]:
            sums = builder.fadd(sums, moved(sums, picks))
        halves = moved(sums, [3] * 4 + [7] * 4)
        sums = builder.fadd(sums, moved(halves, [zero] * 4 + [0, 1, 2, 3]))
        total = builder.fadd(halves, moved(halves, [4, 5, 6, 7, 0, 1, 2, 3]))
        return context.make_tuple(builder, signature.return_type, [sums, total])

    return types.UniTuple(lanes, 2)(lanes), emit


@intrinsic
def rarely(typing: Any, condition: Any) -> Any:
    """A condition that is seldom true. It gets a branch, so the CPU need not wait for it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type] * 2)
        expect = cgutils.get_or_insert_function(builder.module, kind, "llvm.expect.i1")
        return builder.call(expect, [args[0], args[0].type(0)])

    return types.boolean(types.boolean), emit
