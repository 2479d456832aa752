"""Vectors of doubles for kernels: `load` some, use + - * / and comparisons on them, `store` them.

The loops of a tree are a few elements long, too short for LLVM to vectorise by itself. Spelling the vectors
out also fixes the order of every sum, so a row's result is the same in any lane and any batch. LLVM maps
them to whatever the CPU has. A number beside a vector stands for that number in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model

from goowe.native.spans import SpanType, item_pointer, tagged
from goowe.native.structs import inlined

LANES = 4
WIDE_LANES = 8

Vector = Any

_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)


def padded(count: int) -> int:
    """The least multiple of LANES that holds `count`."""
    return -(-count // LANES) * LANES


class VectorType(types.Type):
    def __init__(self, lanes: int, is_mask: bool = False) -> None:
        self.lanes, self.is_mask = lanes, is_mask
        super().__init__(f"{'mask' if is_mask else 'vector'}{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(
            manager, vector, ir.VectorType(ir.IntType(1) if vector.is_mask else _DOUBLE, vector.lanes)
        )


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(order))(order))


def _call(builder: Any, name: str, *args: Any) -> Any:
    vector = args[0].type
    kind = ir.FunctionType(vector, [vector] * len(args))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{vector.count}f64"), args
    )


def _lanes(kinds: Any) -> int:
    return max((kind.lanes for kind in kinds if isinstance(kind, VectorType)), default=LANES)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `emit(builder, *vectors)`, which then need not care which of its arguments were plain numbers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, vectors = _lanes(signature.args), []
        for kind, value in zip(signature.args, args, strict=True):
            if not isinstance(kind, VectorType):
                number = context.cast(builder, value, kind, types.float64)
                first = builder.insert_element(ir.VectorType(_DOUBLE, lanes)(None), number, _INT32(0))
                value = _shuffle(builder, first, first, [0] * lanes)
            vectors.append(value)
        return emit(builder, *vectors)

    return generate


def _operator(functions: list[Any], emit: Callable[..., Any], gives_mask: bool = False) -> None:
    for function in functions:

        class Typing(templates.AbstractTemplate):
            def generic(self, args: Any, keywords: Any) -> Any:
                if any(isinstance(kind, VectorType) for kind in args):
                    return VectorType(_lanes(args), gives_mask)(*args)
                return None

        templates.infer_global(function)(Typing)
        for kinds in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
            lower_builtin(function, *kinds)(_lowering(emit))


_operator([operator.add, operator.iadd], ir.IRBuilder.fadd)
_operator([operator.sub, operator.isub], ir.IRBuilder.fsub)
_operator([operator.mul, operator.imul], ir.IRBuilder.fmul)
_operator([operator.truediv], ir.IRBuilder.fdiv)
_operator([operator.and_], ir.IRBuilder.and_, gives_mask=True)
_operator([operator.lt], lambda builder, a, b: builder.fcmp_ordered("<", a, b), gives_mask=True)
_operator([operator.gt], lambda builder, a, b: builder.fcmp_ordered(">", a, b), gives_mask=True)
_operator([operator.ge], lambda builder, a, b: builder.fcmp_ordered(">=", a, b), gives_mask=True)
_operator([operator.eq], lambda builder, a, b: builder.fcmp_ordered("==", a, b), gives_mask=True)


def _function(emit: Callable[..., Any], arity: int, result: types.Type | None = None) -> Any:
    def typed(*kinds: Any) -> Any:
        return (result or VectorType(_lanes(kinds)))(*kinds), _lowering(emit)

    # Numba reads the number of arguments from the function's signature.
    by_arity = [lambda _, a: typed(a), lambda _, a, b: typed(a, b), lambda _, a, b, c: typed(a, b, c)]
    return intrinsic(by_arity[arity - 1])


def _total(builder: Any, vector: Any) -> Any:
    while (half := vector.type.count // 2) > 0:
        low, high = list(range(half)), list(range(half, 2 * half))
        vector = builder.fadd(_shuffle(builder, vector, vector, low), _shuffle(builder, vector, vector, high))
    return builder.extract_element(vector, _INT32(0))


def _on_bits(operation: Callable[..., Any], operand: int) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        bits = ir.VectorType(_INT64, vector.type.count)
        result = operation(builder, builder.bitcast(vector, bits), bits([operand] * bits.count))
        return builder.bitcast(result, vector.type)

    return _function(emit, 1)


splat = _function(lambda builder, number: number, 1)
where = _function(ir.IRBuilder.select, 3)
# These two give their second argument where the first is NaN.
maximum = _function(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), 2)
minimum = _function(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), 2)
multiply_add = _function(lambda builder, a, b, c: _call(builder, "fmuladd", a, b, c), 3)
magnitude = _function(lambda builder, a: _call(builder, "fabs", a), 1)
square_root = _function(lambda builder, a: _call(builder, "sqrt", a), 1)
lanes_from = _function(lambda builder, first: builder.fadd(first, first.type(list(range(LANES)))), 1)
total = _function(_total, 1, types.float64)
power_of_two_below = _on_bits(ir.IRBuilder.and_, 0x7FF << 52)
_low_bits_to_exponent = _on_bits(ir.IRBuilder.shl, 52)
_exponent_to_low_bits = _on_bits(ir.IRBuilder.lshr, 52)
_mantissa_bits = _on_bits(ir.IRBuilder.and_, (1 << 52) - 1)
_with_exponent_0 = _on_bits(ir.IRBuilder.or_, 1023 << 52)
_with_exponent_52 = _on_bits(ir.IRBuilder.or_, (1023 + 52) << 52)


def _address(context: Any, builder: Any, span: Any, index: Any, lanes: int) -> Any:
    first = item_pointer(context, builder, span, index, lanes)
    return builder.bitcast(first, ir.VectorType(_DOUBLE, lanes).as_pointer())


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = _address(context, builder, args[-2], args[-1], signature.return_type.lanes)
    return tagged(builder.load(address, align=8), "float64")


def _store(context: Any, builder: Any, signature: Any, args: Any) -> None:
    # The fence keeps a stored minimum or maximum from becoming a masked store, which is slow on AMD.
    vector = _call(builder, "arithmetic.fence", args[2])
    address = _address(context, builder, args[0], args[1], vector.type.count)
    tagged(builder.store(vector, address, align=8), "float64")


def _on_doubles(span: Any, signature: Any, generate: Any) -> Any:
    """Any other kind of span is a typing error."""
    return (signature, generate) if span == SpanType(types.float64) else None


load: Any = intrinsic(lambda _, span, index: _on_doubles(span, VectorType(LANES)(span, types.int64), _load))
load_wide: Any = intrinsic(
    lambda _, span, index: _on_doubles(span, VectorType(WIDE_LANES)(span, types.int64), _load)
)
load_like: Any = intrinsic(
    lambda _, vector, span, index: _on_doubles(span, vector(vector, span, types.int64), _load)
)
store: Any = intrinsic(
    lambda _, span, index, vector: _on_doubles(span, types.none(span, types.int64, vector), _store)
)


@inlined()
def exp2(x: Vector) -> Vector:
    """2**x for x <= 0, to 3 parts in a million; 0 below 2**-100, so that no product is a slow subnormal."""
    # Adding 2**52 rounds to a whole number, and leaves it in the low bits.
    shifted = x + (2.0**52 + 1023)
    rest = x - (shifted - (2.0**52 + 1023))
    series = multiply_add(rest, 1.3333558146e-3, 9.6181291076e-3)
    series = multiply_add(rest, series, 5.5504108665e-2)
    series = multiply_add(rest, series, 2.4022650696e-1)
    series = multiply_add(rest, series, 6.9314718056e-1)
    series = multiply_add(rest, series, 1.0)
    return where(x > -100.0, series, 0.0) * where(x > -100.0, _low_bits_to_exponent(shifted), 0.0)


@inlined()
def log2(x: Vector) -> Vector:
    """The logarithm of x >= 0 to within 5e-8. That of 0 is about -1023, so that 0 * log2(0) is 0."""
    exponent = _with_exponent_52(_exponent_to_low_bits(x)) - (2.0**52 + 1023)
    mantissa = _with_exponent_0(_mantissa_bits(x))
    ratio = (mantissa - 2.0**0.5) / (mantissa + 2.0**0.5)
    square = ratio * ratio
    series = multiply_add(square, 0.4121985831, 0.5770780164)
    series = multiply_add(square, series, 0.9617966939)
    series = multiply_add(square, series, 2.8853900818)
    return multiply_add(ratio, series, exponent + 0.5)
