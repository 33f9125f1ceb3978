"""How large a description may be. Past these it is refused, so that no file can exhaust time or memory."""

MAX_BYTES = 2 * 2**20
MAX_DEPTH = 64  # of lists and mappings, of blocks, and of parentheses
MAX_LAYERS = 20_000  # after aliases and blocks expand
MAX_VALUES = 400_000  # numbers, texts, lists and mappings, after aliases expand
MAX_EVALUATIONS = 1_000_000  # the same, and the terms of expressions, after blocks expand too
MAX_LENGTH = 1_000  # characters of a path or an expression; entries of a parameter's list
MAX_WHOLE = 2**63  # a whole number, and the cells of a tensor
MAX_LABEL_BYTES = 16 * 2**20
MAX_PROBLEMS = 200


def size_of(scalar: object) -> int:
    """How many values it counts as. Long text counts as several, or aliases could multiply it without bound."""
    return 1 + len(scalar) // 64 if isinstance(scalar, str) else 1
