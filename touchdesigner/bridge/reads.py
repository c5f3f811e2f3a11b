"""Looking at a project."""

from __future__ import annotations

import base64
from fnmatch import fnmatchcase
from typing import Any

import td

from . import pars, snapshots
from .cooking import cook, readable, safe_value, would_send
from .edits import check_type, create_in
from .faults import notices_of
from .fields import describe, inputs_of, rows_of
from .nodes import Refusal, children, consumers, find, tree

MAX_CHANNELS = 200


def limited(items: list[Any], limit: int) -> list[Any]:
    return items if len(items) <= limit else [*items[:limit], f"… and {len(items) - limit} more"]


def get_info() -> dict[str, Any]:
    return {
        "product": td.app.product,
        "build": td.app.build,
        "os": td.app.osName,
        "project": td.project.name,
        "folder": td.project.folder,
        "top": [node.path for node in tree(td.root, depth=1)[1:]],
        "timeline": timeline(),
    }


def timeline() -> dict[str, Any]:
    names = ("play", "frame", "seconds", "rate", "start", "end", "loop")
    return {name: pars.plain(getattr(td.root.time, name)) for name in names} | {"realtime": td.project.realTime}


def get_selection() -> dict[str, Any]:
    editors = [pane for pane in td.ui.panes if pane.type.name == "NETWORKEDITOR"]
    if not editors:
        raise Refusal("No network editor is open. Ask the user which operators they mean.")
    # The current pane may be the Textport, or one that has been closed.
    current = td.ui.panes.current
    network = next((pane for pane in editors if current is not None and pane.id == current.id), editors[0]).owner
    return {
        "network": network.path,
        "selected": limited([f"{node.path} {node.OPType}" for node in network.selectedChildren], 200),
        "current": pars.plain(network.currentChild),
    }


def operator_help(type: str, pattern: str = "*") -> list[str]:
    """Only an instance has parameters, so this makes one where it can't cook, and deletes it."""
    check_type(type)
    with snapshots.scratch_comp() as scratch:
        node = create_in(scratch, type, "sample")
        shown = [par for par in node.pars() if par.name != pars.VISIBLE_TAB and _matches(par, pattern)]
        return [f"{type}, with {len(node.inputConnectors)} inputs", *(_help_line(par) for par in shown)]


def _matches(par: td.Par, pattern: str) -> bool:
    return any(fnmatchcase(text.lower(), pattern.lower()) for text in (par.name, par.label))


def _help_line(par: td.Par) -> str:
    line = f'{par.name} "{par.label}" {par.style}'
    if not par.isPulse:
        # Not `default`, which for hundreds of parameters isn't the value that they are created with.
        line += f" = {par.expr if par.mode.name == 'EXPRESSION' else pars.plain(par.val)!r}"
    if par.style in pars.MENU_STYLES:
        items = zip(par.menuNames or [], par.menuLabels or [], strict=False)
        return line + "".join(f"; {name} ({label})" for name, label in items)
    if par.isNumber:
        line += f"; slider {par.normMin:g} to {par.normMax:g}"
        line += (f"; min {par.min:g}" if par.clampMin else "") + (f"; max {par.max:g}" if par.clampMax else "")
    return line


def list_families(family: str | None = None) -> dict[str, Any]:
    if family is None:
        return {name: f"{len(types)} types" for name, types in td.families.items()}
    if family not in td.families:
        raise Refusal(f"Build {td.app.build} has no family {family}.")
    return {family: sorted(each.__name__ for each in td.families[family])}


def get_nodes(path: str, depth: int = 1, limit: int = 200) -> list[Any]:
    return limited([f"{node.path} {node.OPType}" for node in tree(find(path, "COMP"), depth)[1:]], limit)


def get_node_detail(path: str) -> dict[str, Any]:
    node = find(path)
    # Even reading a TOP's size cooks it.
    top = td.passive(node) if cook(node) else node
    return {
        **{field: value for field, value in describe(node).items() if field not in ("text", "rows")},
        "feeds": [each.name for each in consumers(node)],
        "docked": [each.name for each in node.docked],
        "position": [node.nodeX, node.nodeY],
        "viewer": node.viewer,
        **({"size": [top.width, top.height]} if node.family == "TOP" else {}),
        **({"children": len(children(node))} if node.family == "COMP" else {}),
        "problems": notices_of(node),
    }


def get_params(path: str, pattern: str = "*") -> dict[str, Any]:
    return {par.name: _shown(par) for par in find(path).pars() if fnmatchcase(par.name, pattern)}


def _shown(par: td.Par) -> Any:
    if par.isPulse:
        return "(pulse)"
    more = {
        **({"expr": par.expr} if par.mode.name == "EXPRESSION" else {}),
        **({"bind": par.bindExpr} if par.mode.name == "BIND" else {}),
        **({"exported": True} if par.mode.name == "EXPORT" else {}),
        **({"menu": par.menuNames} if par.style in pars.MENU_STYLES else {}),
    }
    return {"value": safe_value(par), **more} if more else safe_value(par)


def get_connections(path: str) -> list[str]:
    node = find(path)
    shown = [node, *children(node), *consumers(node)]
    return [
        f"{wire[0]}{f'[{wire[1]}]' if wire[1] else ''} -> {each.path}[{index}]"
        for each in {each.id: each for each in shown}.values()
        for index, wire in enumerate(inputs_of(each))
        if wire is not None
    ]


def get_content(path: str, offset: int = 0, limit: int = 500) -> str | list[Any]:
    dat = find(path, "DAT")
    # Not force-cooked: that could run a Script DAT again, or reload a file.
    dat = td.passive(dat) if would_send(dat) else dat
    if dat.isTable:
        return limited(rows_of(dat)[offset:], limit)
    return "\n".join(limited(dat.text.splitlines()[offset:], limit)) or "(empty)"


def chop_data(path: str, pattern: str = "*", samples: int = 16) -> dict[str, Any]:
    chop = readable(find(path, "CHOP"))
    channels = [channel for channel in chop.chans() if fnmatchcase(channel.name, pattern)]
    return {
        "channels": chop.numChans,
        "samples": chop.numSamples,
        "rate": chop.rate,
        "data": limited([_summary(each.name, list(each.vals), samples) for each in channels], MAX_CHANNELS),
    }


def _summary(name: str, values: list[float], samples: int) -> Any:
    extremes = {"min": min(values), "max": max(values)} if len(values) > samples else {}
    return pars.plain({"name": name, "last": values[-samples:], **extremes})


def search_nodes(query: str, path: str = "/", by: str = "name", limit: int = 50) -> list[Any]:
    def haystack(node: td.OP) -> str:
        if by == "text":
            return node.text if node.family == "DAT" and node.isEditable else ""
        if by == "expression":
            return "\n".join(par.expr or "" for par in node.pars() if par.mode.name == "EXPRESSION")
        return node.OPType if by == "type" else node.name

    found = [node for node in tree(find(path, "COMP"))[1:] if query.lower() in haystack(node).lower()]
    return limited([f"{node.path} {node.OPType}" for node in found], limit)


def screenshot(path: str, format: str = "jpg") -> dict[str, str]:
    top = readable(find(path, "TOP"))
    image = top.saveByteArray(f".{format}", quality=0.8)
    if not image:
        raise Refusal(f"TouchDesigner gave no image of {path}. Check it with td_get_errors.")
    caption = " ".join([f"{path}, {top.width}x{top.height}.", *notices_of(top)])
    return {"caption": caption, "image": base64.b64encode(image).decode()}
