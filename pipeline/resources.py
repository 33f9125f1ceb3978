"""Where the files that ship beside the code are."""

from pathlib import Path

_ROOT = Path(__file__).parent.parent

KERNELS = _ROOT / "kernels"
MODELS = _ROOT / "models"
SCHEMAS = _ROOT / "schemas"
