"""`pipeline devices`."""

import json
from typing import Any

import click

from pipeline.cli.options import json_option
from pipeline.cli.tables import print_table


@click.command("devices")
@json_option
def command(as_json: bool) -> None:
    """List the OpenCL devices, and mark the default one."""
    from pipeline.runtime.devices import list_devices, select_device
    from pipeline.tools.units import in_bytes

    default = select_device()
    records: list[dict[str, Any]] = [
        {
            "index": device.index,
            "kind": device.kind,
            "name": device.name,
            "driver": device.driver,
            "units": device.cl.max_compute_units,
            "memory_bytes": device.cl.global_mem_size,
            "default": device is default,
        }
        for device in list_devices()
    ]
    if as_json:
        click.echo(json.dumps(records, indent=2))
        return
    rows = [[*list(each.values())[:5], in_bytes(each["memory_bytes"]), "default" * each["default"]] for each in records]
    print_table([">index", "kind", "name", "driver", ">units", ">memory", ""], rows)
