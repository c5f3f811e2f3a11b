"""An operator as a flat table of fields. Two such tables are an edit and its inverse. Defaults are left out."""

from __future__ import annotations

from typing import Any

import td

from . import custom, pars
from .nodes import Refusal, find, folder_of, joined

Fields = dict[str, Any]

FLAGS = ("bypass", "display", "render")
# A field may depend on one of an earlier kind. The path and the type are never written.
WRITING_ORDER = ("custom", "par", "text", "rows", "flag", "dock", "inputs")


def describe(node: td.OP) -> Fields:
    fields: Fields = {"path": node.path, "type": node.OPType, "inputs": inputs_of(node) or None}
    fields |= {f"custom {name}": definition for name, definition in custom.definitions(node).items()}
    fields |= {f"par {par.name}": pars.state_of(par) for par in node.pars()}
    fields |= {f"flag {flag}": getattr(node, flag) or None for flag in FLAGS}
    fields["dock"] = None if node.dock is None else node.dock.name
    if node.family == "DAT" and node.isEditable:
        fields |= {"rows": rows_of(node)} if node.isTable else {"text": node.text or None}
    return {name: value for name, value in fields.items() if value is not None}


def rows_of(dat: td.OP) -> list[list[str]]:
    return [[str(cell.val) for cell in row] for row in dat.rows()]


def inputs_of(node: td.OP) -> list[list[Any] | None]:
    """For each input, the name of the operator that feeds it and which of its outputs does."""
    wires: list[list[Any] | None] = [
        next(([other.owner.name, other.index] for other in connector.connections), None)
        for connector in node.inputConnectors
    ]
    while wires and wires[-1] is None:
        wires.pop()
    return wires


def differing(one: Fields, other: Fields) -> list[str]:
    """The fields that differ and can be written, in the order to write them in."""
    names = [name for name in one | other if one.get(name) != other.get(name) and name.split()[0] in WRITING_ORDER]
    return sorted(names, key=lambda name: WRITING_ORDER.index(name.split()[0]))


def write(node: td.OP, field: str, value: Any) -> None:
    kind, _, name = field.partition(" ")
    if kind == "custom":
        custom.define(node, name, value)
    elif kind == "par":
        if value is not None or name in pars.by_name(node):
            pars.restore(pars.find_par(node, name, may_grow=True), value)
    elif kind == "text":
        node.text = value or ""
        _reload(node)
    elif kind == "rows":
        node.clear()
        for row in value or []:
            node.appendRow(row)
    elif kind == "flag":
        setattr(node, name, bool(value))
    elif kind == "dock":
        node.dock = None if value is None else _sibling(node, value)
    else:
        _wire(node, value or [])


def is_extension_source(dat: td.OP) -> bool:
    """Whether an extension of the COMP around it names it, as in `op('./X').module` or `mod('X')`."""
    objects = [str(par.val) for par in dat.parent().pars("ext*object")]
    spellings = (f"/{dat.name}'", f'/{dat.name}"', f"'{dat.name}'", f'"{dat.name}"', f"mod.{dat.name}.")
    return any(spelling in text for text in objects for spelling in spellings)


def _reload(dat: td.OP) -> None:
    """Errors of the old text would otherwise stay on show."""
    dat.clearScriptErrors()
    if is_extension_source(dat):
        dat.parent().initializeExtensions()


def _sibling(node: td.OP, name: str) -> td.OP:
    return find(joined(folder_of(node.path), name))


def _wire(node: td.OP, wires: list[list[Any] | None]) -> None:
    outputs = [None if wire is None else _sibling(node, wire[0]).outputConnectors[wire[1]] for wire in wires]
    # From the last, as an operator with any number of inputs closes up its gaps.
    for index in reversed(range(len(inputs_of(node)))):
        node.inputConnectors[index].disconnect()
    for index, output in enumerate(outputs):
        if index >= len(node.inputConnectors):
            raise Refusal(f"{node.path} has no input {index}.")
        if output is not None:
            node.inputConnectors[index].connect(output)
