"""Moving, tidying and annotating the tiles of a network."""

from __future__ import annotations

from typing import Any

import td

from .editor import Editor
from .edits import create_node
from .nodes import ANNOTATION, Refusal, at, children, find, joined, sources

GAP = 60
MARGIN = 30
# Room at the top of an annotation for its title, and for each line of its text.
TITLE_HEIGHT, LINE_HEIGHT = 40, 20


def layout(
    editor: Editor,
    path: str,
    move: dict[str, list[int]] | None = None,
    tidy: bool | list[str] = False,
    annotate: dict[str, Any] | None = None,
) -> str:
    comp = find(path, "COMP")
    said = []
    if tidy:
        nodes = children(comp) if tidy is True else [find(joined(path, name)) for name in tidy]
        said.append(_tidy(editor, comp, [node for node in nodes if node.OPType != ANNOTATION and node.dock is None]))
    for name, (x, y) in (move or {}).items():
        _move(editor, find(joined(path, name)), x, y)
        said.append(f"Moved {name} to {x}, {y}.")
    if annotate:
        said.append(_annotate(editor, comp, **annotate))
    return " ".join(said)


def _move(editor: Editor, node: td.OP, x: int, y: int) -> None:
    """Docked operators move along."""
    targets = [(each, each.nodeX + x - node.nodeX, each.nodeY + y - node.nodeY) for each in [node, *node.docked]]
    for each, new_x, new_y in targets:
        if (each.nodeX, each.nodeY) != (new_x, new_y):
            editor.touch(each)
            each.nodeX, each.nodeY = new_x, new_y


def _tidy(editor: Editor, comp: td.OP, nodes: list[td.OP]) -> str:
    """Puts each operator one column to the right of its inputs. Annotations follow the tiles that they enclosed."""
    if not nodes:
        return "There is nothing to tidy."
    tiles = [node for node in children(comp) if node.OPType != ANNOTATION]
    notes = [node for node in children(comp) if node.OPType == ANNOTATION]
    enclosed = [(note, [tile for tile in tiles if _encloses(note, tile)]) for note in notes]
    moving = {each.id for node in nodes for each in [node, *node.docked]}
    fixed = [tile for tile in tiles if tile.id not in moving]

    x, top = min(node.nodeX for node in nodes), max(node.nodeY + node.nodeHeight for node in nodes)
    columns = _columns(nodes)
    for column in columns:
        ceiling = top
        stack = [each for node in column for each in [node, *node.docked]]
        for node in stack:
            y = ceiling - node.nodeHeight
            while blockers := [tile for tile in fixed if _overlaps(node, x, y, tile)]:
                y = min(tile.nodeY for tile in blockers) - GAP - node.nodeHeight
            editor.touch(node)
            node.nodeX, node.nodeY = x, y
            ceiling = y - GAP
        x += max(node.nodeWidth for node in stack) + GAP
    for note, inside in enclosed:
        if any(tile.id in moving for tile in inside):
            _fit(editor, note, inside)
    return f"Arranged {len(nodes)} operators in {len(columns)} columns."


def _columns(nodes: list[td.OP]) -> list[list[td.OP]]:
    waiting = {node.id: node for node in sorted(nodes, key=lambda node: (-node.nodeY, node.name))}
    columns = []
    while waiting:
        ready = [node for node in waiting.values() if all(source.id not in waiting for source in sources(node))]
        # Wires that form a loop leave none ready.
        columns.append([waiting.pop(node.id) for node in ready or list(waiting.values())[:1]])
    return columns


def _annotate(editor: Editor, comp: td.OP, name: str, title: str, around: list[str], text: str = "") -> str:
    path = joined(comp.path, name)
    inside = [find(joined(comp.path, each)) for each in around]
    if at(path) is None:
        create_node(editor, path, ANNOTATION)
    note = find(path)
    if note.OPType != ANNOTATION:
        raise Refusal(f"{path} exists already, as a {note.OPType}. Choose another name.")
    editor.touch(note)
    note.par.Titletext, note.par.Bodytext = title, text
    _fit(editor, note, inside)
    return f"The annotation {path} encloses {', '.join(around)}."


def _fit(editor: Editor, note: td.OP, inside: list[td.OP]) -> None:
    editor.touch(note)
    header = TITLE_HEIGHT + LINE_HEIGHT * len(str(note.par.Bodytext.eval()).splitlines())
    left, bottom = min(each.nodeX for each in inside) - MARGIN, min(each.nodeY for each in inside) - MARGIN
    note.nodeWidth = max(each.nodeX + each.nodeWidth for each in inside) + MARGIN - left
    note.nodeHeight = max(each.nodeY + each.nodeHeight for each in inside) + MARGIN + header - bottom
    note.nodeX, note.nodeY = left, bottom


def _encloses(note: td.OP, tile: td.OP) -> bool:
    fits_across = note.nodeX <= tile.nodeX <= note.nodeX + note.nodeWidth - tile.nodeWidth
    return fits_across and note.nodeY <= tile.nodeY <= note.nodeY + note.nodeHeight - tile.nodeHeight


def _overlaps(node: td.OP, x: int, y: int, other: td.OP) -> bool:
    across = x < other.nodeX + other.nodeWidth and other.nodeX < x + node.nodeWidth
    return across and y < other.nodeY + other.nodeHeight and other.nodeY < y + node.nodeHeight
