"""Large numbers, as people read them."""


def _scaled(amount: float, step: int, units: tuple[str, ...]) -> str:
    power = next(power for power in range(len(units)) if amount < 1000 * step**power or power == len(units) - 1)
    return f"{amount / step**power:.{1 if power else 0}f} {units[power]}".strip()


def in_bytes(count: float) -> str:
    return _scaled(count, 1024, ("B", "KiB", "MiB", "GiB"))


def in_flops(count: float) -> str:
    return _scaled(count, 1000, ("FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"))
