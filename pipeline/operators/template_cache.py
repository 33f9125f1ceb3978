"""Jinja's compiled templates, kept between processes."""

from pathlib import Path

import jinja2

from pipeline.cache import read, write
from pipeline.files import cache_folder


class CompiledTemplates(jinja2.BytecodeCache):
    """Compiling the templates takes longer than rendering a network. Jinja's own cache raises if it is damaged."""

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        bucket.bytecode_from_string(read(self._entry(bucket)).get("code", b""))

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        write(self._entry(bucket), {"code": bucket.bytecode_to_string()})

    def _entry(self, bucket: jinja2.bccache.Bucket) -> Path:
        return cache_folder() / "templates" / f"{bucket.key}-{jinja2.__version__}.zip"
