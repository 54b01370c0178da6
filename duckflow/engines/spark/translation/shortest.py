"""The digits that DuckDB prints for a DOUBLE or a FLOAT.

Spark's own text always reads back as the same number, but before Java 19 it is not always the
shortest that does, nor the nearest. `format_string` only rounds that text again.

The work is a row of steps, each of which makes a new `num` of the last. Sail takes four times as
long to plan for each `let` within another, and no longer for one more step.
"""

from collections.abc import Callable

from duckflow.engines.spark.translation.numbers import INFINITY, exact_decimal
from duckflow.engines.spark.translation.terms import Term, failure

# What the last step has to go by. The exponent is that of the first digit, which is not a zero.
VALUE, DIGITS, EXPONENT = "num.x", "num.digits", "num.exponent"
_TEXT, _SIZE = "num.spelt", f"abs({VALUE})"
_LEAST_NORMAL = "2.2250738585072014e-308d"
_NUDGE = 2.0**-52


def with_digits(value: Term, last_step: str) -> str:
    steps = [_first(), _split(), _of_double(), _split()]
    if value.type.type == "FLOAT":
        steps += [_respelt(_fewest(9, lambda each: _is_float(each, "or"))), _of_float(), _split()]
    sql = f"array(get(array(cast({value} as double)), 0))"  # Sail wants one that may be NULL.
    for step in (*steps, last_step):
        sql = f"transform({sql}, num -> {step})"
    return f"{sql}[0]"


def _first() -> str:
    """A large number starts from all of its digits."""
    exact = f"cast({exact_decimal('abs(num)', 'try_cast')} as string)"
    own = "lower(cast(abs(num) as string))"
    spelt = f"if(abs(num) between {2**53}d and 9.9e37d, {exact}, {own})"
    return f"named_struct('x', num, 'spelt', {spelt})"


def _respelt(spelt: str, digits: str = DIGITS, exponent: str = EXPONENT) -> str:
    members = f"'x', {VALUE}, 'spelt', {spelt}, 'digits', {digits}, 'exponent', {exponent}"
    return f"named_struct({members})"


def _split() -> str:
    mantissa = f"split_part({_TEXT}, 'e', 1)"
    digits = f"replace({mantissa}, '.', '')"
    exponent = (
        f"coalesce(try_cast(split_part({_TEXT}, 'e', 2) as int), 0) - 1 - length({digits}) "
        f"+ length(split_part({mantissa}, '.', 1)) + length(trim(leading '0' from {digits}))"
    )
    return _respelt(_TEXT, f"trim(both '0' from {digits})", exponent)


def _of_double() -> str:
    """Java 17 errs only from 2^53 up, below the normal numbers, and at powers of two."""
    is_unsafe = (
        f"{_SIZE} > 0 and {_SIZE} < {INFINITY} and ({_SIZE} not between {_LEAST_NORMAL} and 9e15d "
        f"or (length({DIGITS}) > 15 and {_SIZE} = pow(2d, round(log2({_SIZE})))))"
    )
    return _respelt(f"if({is_unsafe}, {_fewest(17, lambda each: f'{each} = {_SIZE}')}, {_TEXT})")


def _is_float(number: str, joined_by: str) -> str:
    sides = (f"cast({number} * {1 + n}d as float) = {_SIZE}" for n in (_NUDGE, -_NUDGE))
    return f"({f' {joined_by} '.join(sides)})"


def _of_float() -> str:
    """DuckDB keeps the double's digits where the fewest are a tie, or just reach the next float."""
    is_tie = f"length({DIGITS}) = instr({_TEXT}, 'e') and endswith({DIGITS}, '5')"
    is_within = _is_float(f"try_cast({_TEXT} as double)", "and")
    double = f"concat({DIGITS}, 'e', {EXPONENT} + 1 - length({DIGITS}))"
    # Elsewhere there is no true tie, and a double is too coarse to say which side it is on.
    doubt = failure("Spark cannot give DuckDB's digits for the FLOAT ", VALUE)
    kept = f"if({_SIZE} between 1e-4d and 1e19d, {double}, {doubt})"
    return _respelt(f"if({is_tie} or not {is_within}, {kept}, {_TEXT})")


def _fewest(most: int, fits: Callable[[str], str]) -> str:
    """Each length in turn, rounded to the nearer side and then the other: the first that fits."""
    size = "cast(turn div 2 as int)"
    head = f"try_cast(rpad(nullif({DIGITS}, ''), {size}, '0') as bigint)"
    up = f"(turn + if(substring({DIGITS}, {size} + 1, 1) >= '5', 1, 0)) % 2"
    each = f"concat({head} + {up}, 'e', {EXPONENT} + 1 - {size})"
    candidates = f"transform(sequence(2, {2 * most + 1}), turn -> {each})"
    return f"get(filter({candidates}, tried -> {fits('try_cast(tried as double)')}), 0)"
