import os
from pathlib import Path


def pytest_configure(config):
    """Keep the tests' kernels and tuning apart from the user's, but share the checkpoints that were downloaded."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(usual / "huggingface"))
    for kind in ("cache", "data", "config"):
        os.environ[f"XDG_{kind.upper()}_HOME"] = str(config.rootpath / ".pytest_cache" / kind)
    # The Hub's client overflows on a timeout of over 24 days, which is how some machines say "no limit".
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "300"
