"""How the importer says no."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.errors import ModelError


class Refusal(Exception):
    """Why one node cannot be converted. The translation adds the node's name and carries on."""


class Unsupported(ModelError):
    """Everything that stands between a model and its import."""

    def __init__(self, path: Path, reasons: Sequence[str]) -> None:
        super().__init__(path, reasons)
        self.path, self.reasons = path, list(reasons)

    def __str__(self) -> str:
        return "\n  ".join([f"{self.path} cannot be imported:", *self.reasons])
