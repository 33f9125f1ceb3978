"""Where the files that ship beside the code are."""

from pathlib import Path

# A checkout has them beside the package. A wheel has them inside it, where they cannot clash with other packages.
_ROOT = next(folder for folder in Path(__file__).parents if (folder / "kernels").is_dir())

KERNELS = _ROOT / "kernels"
MODELS = _ROOT / "models"
SCHEMAS = _ROOT / "schemas"
