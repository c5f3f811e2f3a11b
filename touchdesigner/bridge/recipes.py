"""Recipes: a COMP saved whole, to build again in any project. Belay keeps the files."""

from __future__ import annotations

from typing import Any

import td

from . import pars, snapshots
from .cooking import is_sender
from .editor import Editor
from .edits import free_spot, parent_for_new
from .fields import describe
from .nodes import OFF_LIMITS, Refusal, find, is_under, name_of, tree

OUTPUT_SWITCHES = ("active", "record")


def save_recipe(path: str) -> dict[str, Any]:
    comp = find(path, "COMP")
    if path == "/" or any(is_under(path, top) for top in OFF_LIMITS):
        raise Refusal(f"{path} can't be a recipe. Name a COMP of the project.")
    snapshot = snapshots.take(comp)
    if snapshot is None:
        raise Refusal(f"{path} is over {snapshots.MAX_BYTES >> 20} MB, too large for a recipe.")
    nodes = tree(comp)
    return {"operators": len(nodes), "code": [text for node in nodes for text in _code_in(node)], "snapshot": snapshot}


def build_recipe(editor: Editor, path: str, snapshot: str) -> str:
    parent = parent_for_new(editor, path)
    position = free_spot(parent, [])
    with snapshots.loaded(snapshot) as saved:
        # Done while the copy can't cook, so that nothing is ever sent.
        switched = [name for node in tree(saved) for name in _switch_off(node, saved)]
        comp = parent.copy(saved, name=name_of(path), includeDocked=False)
    editor.adopt(*tree(comp), owns_faults=True)
    comp.nodeX, comp.nodeY = position
    if comp.path != path:
        raise Refusal(f"TouchDesigner did not take the name {name_of(path)}.")
    outputs = f" These outputs were switched off: {', '.join(switched)}." if switched else ""
    return f"Built {path}, with {len(tree(comp)) - 1} operators inside.{outputs}"


def _code_in(node: td.OP) -> list[str]:
    """The text that TouchDesigner might run, from which Belay decides whether building needs approval."""
    fields = describe(node)
    states = [state for name, state in fields.items() if name.startswith("par ")]
    texts = [fields.get("text"), *(cell for row in fields.get("rows", []) for cell in row)]
    texts += [state.get(key) for state in states for key in ("value", "expr", "bind")]
    return [text for text in texts if isinstance(text, str) and text]


def _switch_off(node: td.OP, top: td.OP) -> list[str]:
    switches = [par for par in node.pars() if par.name in OUTPUT_SWITCHES] if is_sender(node) else []
    live = [par for par in switches if par.mode.name != "CONSTANT" or par.val]
    for par in live:
        pars.assign(par, False)
    return [f"{node.path.removeprefix(top.path + '/')}.{par.name}" for par in live]
