"""The flags that stand for the arguments of `pipeline.load`."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from pipeline.description.model import DTYPES, LAYOUTS

if TYPE_CHECKING:
    from pipeline.api.blueprint import Blueprint


def _params(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    if not pairs:  # a model that was kept needs no YAML
        return {}
    import yaml

    from pipeline.description.parsing import plain_scalar

    def value(node: yaml.Node) -> Any:
        """By the rules of a model file, which differ from PyYAML's for `1e-5`, `010` and `on`."""
        if isinstance(node, yaml.SequenceNode):
            return [value(item) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return {str(key.value): value(item) for key, item in node.value}
        return node.value if getattr(node, "style", None) else plain_scalar(node.value)

    params = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals and text.strip()):
            raise click.BadParameter(f"{pair!r} is not of the form NAME=VALUE")
        try:
            params[name] = value(yaml.compose(text, yaml.BaseLoader) or yaml.ScalarNode("", text))
        except (yaml.YAMLError, RecursionError):
            raise click.BadParameter(f"the value in {pair!r} is not valid YAML") from None
    return params


def _outputs(context: click.Context, option: click.Parameter, lists: tuple[str, ...]) -> list[str]:
    return [name.strip() for names in lists for name in names.split(",") if name.strip()]


set_option = click.option(
    "--set", "params", multiple=True, metavar="NAME=VALUE", callback=_params, help="Override one of the file's params."
)

FLAGS = (
    click.option("--weights", metavar="SOURCE", help="A file, a folder, hf://owner/repo or random."),
    click.option("--device", metavar="DEVICE", help="cpu, gpu, an index or part of a name. Default: the best."),
    click.option("--batch", type=click.IntRange(min=1), metavar="N", help="The batch size to build kernels for."),
    click.option("--dtype", type=click.Choice(DTYPES), help="How tensors are stored."),
    click.option("--layout", type=click.Choice(LAYOUTS), help="How tensors are ordered in device memory."),
    click.option("--no-fuse", is_flag=True, help="Run every layer as an operator of its own."),
    click.option("--portable", is_flag=True, help="Use no vendor instructions."),
    click.option(
        "--outputs", multiple=True, metavar="NAME,…", callback=_outputs, help="Outputs or layer paths to compute."
    ),
    click.option("--tuning", metavar="FILE", help="A file of tuned choices. Default: those stored for this user."),
    set_option,
)


def load_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags. The command gets those that were given as `settings`, for `load(model, **settings)`."""

    @wraps(command)
    def gathered(no_fuse: bool, **arguments: Any) -> Any:
        names = ("weights", "device", "batch", "dtype", "layout", "portable", "outputs", "params", "tuning")
        settings = {name: value for name in names if (value := arguments.pop(name))}
        return command(settings=settings | ({"fuse": False} if no_fuse else {}), **arguments)

    decorated: Callable[..., Any] = gathered
    for flag in reversed(FLAGS):
        decorated = flag(decorated)
    return decorated


def blueprint_for(model: str, settings: dict[str, Any]) -> "Blueprint":
    """Takes the settings that do not depend on where and in what batches the model runs."""
    from pipeline.api.blueprint import Blueprint

    described = {name: value for name, value in settings.items() if name not in ("device", "batch", "tuning")}
    return Blueprint(model, **described)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
