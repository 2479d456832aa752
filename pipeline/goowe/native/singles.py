"""Vectors of 32 single-precision numbers for kernels: twice as many to an instruction as in simd.py."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from goowe.native.spans import SpanType, item_pointer, tagged

LANES = 32

_VECTOR, _INT32 = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
_SPAN = SpanType(types.float32)


class _SinglesType(types.Type):
    pass


@register_model(_SinglesType)
class _SinglesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _SinglesType) -> None:
        super().__init__(manager, kind, _VECTOR)


_SINGLES = _SinglesType("singles")


def _address(context: Any, builder: Any, span: Any) -> Any:
    return builder.bitcast(
        item_pointer(context, builder, span, ir.IntType(64)(0), LANES), _VECTOR.as_pointer()
    )


def _call(builder: Any, name: str, result: Any, args: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v32f32"), args, **flags
    )


def _load(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return tagged(builder.load(_address(context, builder, args[0]), align=4), "float32")


def _store(context: Any, builder: Any, _: Any, args: Any) -> None:
    tagged(builder.store(args[1], _address(context, builder, args[0]), align=4), "float32")


def _add_scaled(_: Any, builder: Any, __: Any, args: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), args[2], _INT32(0))
    factors = builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES)(None))
    return _call(builder, "fmuladd", _VECTOR, [args[1], factors, args[0]])


def _dot(_: Any, builder: Any, __: Any, args: Any) -> Any:
    terms = [ir.FloatType()(0), builder.fmul(*args)]
    return _call(builder, "vector.reduce.fadd", ir.FloatType(), terms, fastmath=("reassoc",))


zeros: Any = intrinsic(lambda _: (_SINGLES(), lambda *_: _VECTOR(None)))
load: Any = intrinsic(lambda _, span: (_SINGLES(_SPAN), _load))
store: Any = intrinsic(lambda _, span, vector: (types.none(_SPAN, _SINGLES), _store))
# The first vector, plus the second times a number.
add_scaled: Any = intrinsic(
    lambda _, a, b, factor: (_SINGLES(_SINGLES, _SINGLES, types.float32), _add_scaled)
)
dot: Any = intrinsic(lambda _, a, b: (types.float32(_SINGLES, _SINGLES), _dot))


def aligned(array: Any) -> Any:
    """The array or a copy, starting on a cache line, so that no vector straddles more lines than it must."""
    if array.ctypes.data % 64 == 0:
        return array
    room = np.empty(array.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy
