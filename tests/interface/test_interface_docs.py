"""The examples in the manual run as they are written."""

import re
import shlex
import shutil
from importlib.util import find_spec

import pytest
from interface_kit import CAT, ROOT, cli


@pytest.mark.parametrize("page", ["../README", "python", "command-line", "workloads", "tuning", "architecture"])
def test_the_examples_run(folder, resnet18_checkpoint, page):
    shutil.copy(CAT, folder)
    shutil.copytree(CAT.parent, folder / "photos")
    examples = re.findall(r"```(python|sh|yaml)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text("utf-8"), re.DOTALL)
    assert examples
    names = {}
    for language, text in examples:
        if ("timm" in text or "expected.npz" in text) and not find_spec("timm"):
            continue
        if language == "yaml":
            (folder / "net.yaml").write_text(text)
            continue
        if language == "python":
            exec(text, names)
            continue
        for line in text.splitlines():
            cli(*shlex.split(line)[1:])
