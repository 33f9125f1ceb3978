"""Arithmetic in a description: numbers, `$parameters`, + - * / // and parentheses, computed exactly."""

import math
import operator
import re
import sys
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any

from pipeline.description.diagnostics import quote
from pipeline.description.limits import MAX_DEPTH, MAX_LENGTH

# Text is an expression if it names a parameter or holds nothing but arithmetic. The schema uses these too.
EXPRESSION = r"\$|^[-+*/(). ]*[0-9][-+*/(). 0-9eE]*$"
PARAMETER_NAME = r"(?:[A-Za-z_]|[^\x00-\xa0])(?:[A-Za-z_0-9]|[^\x00-\xa0])*"

_TOKEN = re.compile(rf"\${PARAMETER_NAME}|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|//|\*\*|\w+|\S")
_LARGEST = int(sys.float_info.max)
_SUMS = {"+": operator.add, "-": operator.sub}
_PRODUCTS: dict[str, Any] = {
    "*": operator.mul,
    "/": lambda a, b: Fraction(a, b) if a % b else a // b,
    "//": operator.floordiv,
}

Exact = int | Fraction
Term = Exact | str | Callable[[Any, Any], Exact]  # a number, a parameter's name, or an operation on the two before


class BadExpression(Exception):
    pass


def compute(text: str, lookup: Callable[[str], Any]) -> int | float:
    """The result is an int where it is whole."""
    stack: list[Exact] = []
    for term in parse(text):
        if isinstance(term, str):
            stack.append(_exact(lookup(term), f"`${term}`"))
        elif callable(term):
            right = stack.pop()
            try:
                stack[-1] = term(stack[-1], right)
            except ZeroDivisionError:
                raise BadExpression("it divides by zero") from None
            if not -_LARGEST <= stack[-1] <= _LARGEST:
                raise BadExpression("the result is too large")
        else:
            stack.append(term)
    if isinstance(stack[0], int):
        return stack[0]
    # A ratio such as 1/3 that went through a parameter has been rounded; three of it is still whole.
    result, whole = float(stack[0]), round(stack[0])
    return whole if math.isclose(result, whole, rel_tol=1e-14) else result


def _exact(value: Any, what: str) -> Exact:
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return Fraction(repr(value))  # the decimal that was written: 30 * 0.1 is 3
    raise BadExpression(f"{what} is {quote(value)}, not a finite number")


@lru_cache(maxsize=4096)
def parse(text: str) -> tuple[Term, ...]:
    """The terms in postfix order."""
    if len(text) > MAX_LENGTH:
        raise BadExpression(f"it is longer than {MAX_LENGTH:,} characters")
    tokens = ["", *reversed(_TOKEN.findall(text))]
    terms: list[Term] = []

    def unexpected(token: str, wanted: str) -> BadExpression:
        if token.isidentifier():
            return BadExpression(f"a parameter is written with a `$`, as in {quote('$' + token)}")
        return BadExpression(f"expected {wanted}, but found {quote(token) if token else 'the end'}")

    def chain(operations: dict[str, Any], operand: Callable[[int], None], depth: int) -> None:
        operand(depth)
        while tokens[-1] in operations:
            operation = operations[tokens.pop()]
            operand(depth)
            terms.append(operation)

    def product(depth: int) -> None:
        chain(_PRODUCTS, factor, depth)

    def factor(depth: int) -> None:
        if depth > MAX_DEPTH:
            raise BadExpression(f"it nests more than {MAX_DEPTH} deep")
        token = tokens.pop()
        if token in _SUMS:
            terms.append(0)
            factor(depth + 1)
            terms.append(_SUMS[token])
        elif token == "(":
            chain(_SUMS, product, depth + 1)
            if (closer := tokens.pop()) != ")":
                raise unexpected(closer, "`)`")
        elif token.startswith("$") and token != "$":
            terms.append(token[1:])
        elif re.match(r"\.?[0-9]", token):
            terms.append(_exact(int(token) if token.isdigit() and len(token) < 30 else float(token), quote(token)))
        else:
            raise unexpected(token, "a number or a `$parameter`")

    chain(_SUMS, product, 0)
    if tokens[-1]:
        raise unexpected(tokens[-1], "one of + - * / //")
    return tuple(terms)
