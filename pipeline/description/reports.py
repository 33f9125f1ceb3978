"""Problems in the forms that other programs read."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pipeline.description.diagnostics import ERRORS, WARNINGS, Problem, printable
from pipeline.description.model import Position


def as_json(problems: Sequence[Problem]) -> str:
    entries = [
        _place(problem.position)
        | {"rule": problem.rule, "message": problem.message, "severity": problem.severity}
        | {"notes": [_place(note.position) | {"message": note.message} for note in problem.notes]}
        for problem in problems
    ]
    return json.dumps(entries, indent=2)


def _place(position: Position) -> dict[str, Any]:
    return {"file": position.file, "line": position.line, "column": position.column}


def as_github(problems: Sequence[Problem]) -> str:
    """Workflow commands, which GitHub Actions shows on the lines of a pull request."""
    commands = []
    for problem in problems:
        lines = [*problem.message.split("\n"), *(f"{note.position}: {note.message}" for note in problem.notes)]
        message = "%0A".join(printable(line).replace("%", "%25") for line in lines)
        file = printable(problem.file).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")
        place = f"file={file},line={problem.line},col={problem.column},title={problem.rule}"
        commands.append(f"::{problem.severity} {place}::{message}")
    return "\n".join(commands)


def as_sarif(problems: Sequence[Problem]) -> str:
    rules = [
        {"id": rule, "shortDescription": {"text": text}, "defaultConfiguration": {"level": level}}
        for level, table in (("error", ERRORS), ("warning", WARNINGS))
        for rule, text in table.items()
    ]
    results = [
        {
            "ruleId": problem.rule,
            "level": problem.severity,
            "message": {"text": problem.message},
            "locations": [_location(problem.position)],
            "relatedLocations": [
                _location(note.position) | {"id": index, "message": {"text": note.message}}
                for index, note in enumerate(problem.notes)
            ],
        }
        for problem in problems
    ]
    run = {"tool": {"driver": {"name": "pipeline", "rules": rules}}, "columnKind": "unicodeCodePoints"}
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0"}
    return json.dumps(log | {"runs": [run | {"results": results}]}, indent=2)


def _location(position: Position) -> dict[str, Any]:
    path = Path(position.file)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    region = {"startLine": position.line, "startColumn": position.column}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


FORMATS: dict[str, Callable[[Sequence[Problem]], str]] = {"json": as_json, "github": as_github, "sarif": as_sarif}
