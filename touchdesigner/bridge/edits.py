"""The edits that can be reverted. Each checks its result where TouchDesigner would fail silently."""

from __future__ import annotations

from typing import Any

import td

from . import custom, fields, pars
from .cooking import is_device, is_stalled_recorder, would_send
from .editor import Editor
from .faults import syntax_error
from .nodes import (
    ANNOTATION,
    Refusal,
    at,
    children,
    consumers,
    find,
    folder_of,
    joined,
    name_of,
    sources,
    suggest,
    tree,
)
from .undo_block import UndoBlock

COLUMN, ROW = 200, 150


def create_node(
    editor: Editor,
    path: str,
    type: str,
    inputs: list[str] | None = None,
    params: dict[str, Any] | None = None,
    position: list[int] | None = None,
) -> str:
    parent = parent_for_new(editor, path)
    check_type(type)
    feeders = [find(source) for source in inputs or []]
    node = _add(editor, parent, path, position or free_spot(parent, feeders), type)
    said = [f"Created {node.path} ({type})."]
    said += [f"Docked to it: {', '.join(each.name for each in node.docked)}."] if node.docked else []
    said += [connect_nodes(editor, source.path, path, input=index) for index, source in enumerate(feeders)]
    if rendered := [child.name for child in children(node) if child.render]:
        said.append(f"It comes with {', '.join(rendered)}, which renders: delete that to show your own geometry.")
    said += [set_params(editor, path, params)] if params else []
    # A script's operators start with the viewer off, and TouchDesigner cooks only what is displayed.
    if not is_device(node) and not would_send(node):
        node.viewer = True
    return " ".join(said)


def check_type(type: str) -> None:
    known = [ANNOTATION, *(each.__name__ for family in td.families.values() for each in family)]
    if type not in known:
        raise Refusal(f"Build {td.app.build} has no operator type {type}.{suggest(type, set(known))}")


def create_in(parent: td.OP, type: str, name: str) -> td.OP:
    node = parent.create(type, name)
    if type == ANNOTATION:
        UndoBlock.reopen()
    return node


def copy_node(editor: Editor, path: str, to: str) -> str:
    source, parent = find(path), parent_for_new(editor, to)
    if any(each.id == parent.id for each in tree(source)):
        raise Refusal(f"{path} can't be copied into itself.")
    node = _add(editor, parent, to, free_spot(parent, []), source)
    docked = f" Docked to it: {', '.join(each.name for each in node.docked)}." if node.docked else ""
    return f"Copied {path} to {node.path}.{docked}"


def delete_node(editor: Editor, path: str) -> str:
    node = find(path)
    fed = consumers(node)
    editor.remove(node)
    if at(path) is not None:
        raise Refusal(f"TouchDesigner did not delete {path}.")
    # TouchDesigner wires the first input through.
    now = [f"{each.path} is now fed by: {', '.join(one.name for one in sources(each)) or 'nothing'}." for each in fed]
    return " ".join([f"Deleted {path}.", *now])


def rename_node(editor: Editor, path: str, name: str) -> str:
    node, old = find(path), name_of(path)
    parent = parent_for_new(editor, joined(folder_of(path), name))
    editor.touch(*tree(node), *consumers(node), *node.docked)
    neighbours = [par for each in children(parent) for par in each.pars()]
    naming = [par for par in neighbours if any(each.id == node.id for each in pars.named_by(par))]
    node.name = name
    if node.name != name:
        raise Refusal(f"TouchDesigner did not take the name {name}.")
    stale = [f"{par.owner.path}.{par.name}" for par in naming if all(each.id != node.id for each in pars.named_by(par))]
    return f"Renamed {path} to {node.path}." + (f" These still name {old}: {', '.join(stale)}." if stale else "")


def connect_nodes(editor: Editor, source: str, target: str, input: int = 0, output: int = 0) -> str:
    feeder, node = find(source), find(target)
    if folder_of(source) != folder_of(target):
        raise Refusal(f"{source} and {target} are in different COMPs. Use a Select operator, or In and Out operators.")
    if feeder.family != node.family and "COMP" not in (feeder.family, node.family):
        raise Refusal(f"A {feeder.family} can't be wired to a {node.family}. Convert it, or name it in a parameter.")
    if input >= len(node.inputConnectors) or output >= len(feeder.outputConnectors):
        counts = f"{target} has {len(node.inputConnectors)} inputs, and {source} {len(feeder.outputConnectors)} outputs"
        raise Refusal(f"There is no such connector: {counts}, counted from 0.")
    editor.touch(node)
    replaced = [each.owner.name for each in node.inputConnectors[input].connections]
    node.inputConnectors[input].connect(feeder.outputConnectors[output])
    if fields.inputs_of(node)[input : input + 1] != [[feeder.name, output]]:
        raise Refusal(f"TouchDesigner did not wire {source} to {target}.")
    return f"Wired {feeder.name} to input {input} of {node.name}{f', in place of {replaced[0]}' if replaced else ''}."


def disconnect(editor: Editor, path: str, input: int = 0) -> str:
    node = find(path)
    if not any(fields.inputs_of(node)[input : input + 1]):
        raise Refusal(f"Nothing is wired to input {input} of {path}.")
    editor.touch(node)
    node.inputConnectors[input].disconnect()
    return f"{path} is now fed by: {', '.join(each.name for each in sources(node)) or 'nothing'}."


def set_params(
    editor: Editor, path: str, params: dict[str, Any] | None = None, flags: dict[str, bool] | None = None
) -> str:
    node = find(path)
    editor.touch(node)
    said = [pars.assign(pars.find_par(node, name, may_grow=True), value) for name, value in (params or {}).items()]
    for flag, is_on in (flags or {}).items():
        fields.write(node, f"flag {flag}", is_on)
        said.append(f"{flag} is {'on' if getattr(node, flag) else 'off'}")
    if "record" in (params or {}) and is_stalled_recorder(node):
        node.viewer = True
        said.append("its viewer is now on, as it records only while it cooks: keep it in view")
    if node.family == "COMP" and any(name.startswith("ext") and name[3:4].isdigit() for name in params or {}):
        node.initializeExtensions()
    return f"{node.name}: {'; '.join(said)}."


def set_content(
    editor: Editor, path: str, text: str | None = None, rows: list[list[str]] | None = None, language: str | None = None
) -> str:
    dat = find(path, "DAT")
    if not dat.isEditable:
        raise Refusal(f"{path} gets its content from its input or its parameters. Edit those.")
    if dat.isTable != (rows is not None):
        raise Refusal(f"{path} holds {'a table: give rows' if dat.isTable else 'text: give text'}.")
    editor.touch(dat)
    if rows is not None:
        fields.write(dat, "rows", rows)
        return f"{path} now has {dat.numRows} rows and {dat.numCols} columns."
    declared = pars.by_name(dat).get("language")
    if declared is not None and language in (declared.menuNames or []):
        pars.assign(declared, language)
    elif language == "python" and not editor.allows_errors and (error := syntax_error(text or "", "exec")):
        # This build has no way to mark the DAT as Python, so the check after the batch would pass it over.
        raise Refusal(f"The text doesn't parse, at line {error.lineno}: {error.msg}.")
    fields.write(dat, "text", text)
    return f"{path} now has {len(dat.text.splitlines())} lines."


def custom_parameters(editor: Editor, path: str, page: str, params: list[dict[str, Any]]) -> str:
    comp = find(path, "COMP")
    editor.touch(comp)
    for given in params:
        name, default = given["name"], given.get("default", [])
        if name in custom.definitions(comp) or name in pars.by_name(comp):
            raise Refusal(f"{path} has a parameter {name} already. Set its value with td_set_params.")
        defaults = default if isinstance(default, list) else [default]
        custom.define(comp, name, {"label": name, **given, "page": page, "default": defaults})
    members = [member for given in params for member in custom.definitions(comp)[given["name"]]["members"]]
    return f"Added to the page {page} of {path}: {', '.join(members)}."


def parent_for_new(editor: Editor, path: str) -> td.OP:
    """The COMP for a new operator. TouchDesigner would renumber a taken name, and later calls would miss it."""
    editor.guard(path)
    parent = find(folder_of(path), "COMP")
    if (holder := at(path)) is not None:
        raise Refusal(f"{path} exists already, as a {holder.OPType}. Choose another name, or edit that one.")
    return parent


def _add(editor: Editor, parent: td.OP, path: str, spot: list[int], origin: str | td.OP) -> td.OP:
    """Makes an operator of a type, or as a copy. Whatever comes along with it is recorded too."""
    present = {child.id for child in children(parent)}
    name = name_of(path)
    node = create_in(parent, origin, name) if isinstance(origin, str) else parent.copy(origin, name=name)
    # An annotation ignores the name that it is created with.
    if node.OPType == ANNOTATION:
        node.name = name
    added = [node, *(child for child in children(parent) if child.id not in present and child.id != node.id)]
    editor.adopt(*(each for top in added for each in tree(top)), owns_faults=isinstance(origin, str))
    for row, each in enumerate(added):
        each.nodeX, each.nodeY = spot[0], spot[1] - ROW * row
    if node.path != path:
        raise Refusal(f"TouchDesigner did not take the name {name}.")
    return node


def free_spot(parent: td.OP, feeders: list[td.OP]) -> list[int]:
    others = [(child.nodeX, child.nodeY) for child in parent.children]
    x, y = (max(each.nodeX for each in feeders) + COLUMN, feeders[0].nodeY) if feeders else (0, 0)
    while any(abs(x - other_x) < COLUMN and abs(y - other_y) < ROW for other_x, other_y in others):
        y -= ROW
    return [x, y]
