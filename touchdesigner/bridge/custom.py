"""The definitions of a COMP's custom parameters."""

from __future__ import annotations

from typing import Any

import td

from .pars import MENU_STYLES, plain

Definition = dict[str, Any]

# TouchDesigner reports these styles whatever the group's size: an RGB group says RGBA.
VECTOR_STYLES = ("RGBA", "XYZW", "UVW")


def definitions(node: td.OP) -> dict[str, Definition]:
    if node.family != "COMP":
        return {}
    return {group.name: _definition(list(group)) for group in node.customParGroups}


def _definition(members: list[td.Par]) -> Definition:
    first = members[0]
    return {
        "page": first.page.name,
        "style": first.style,
        "label": first.label,
        "members": [par.name for par in members],
        "default": [plain(par.default) for par in members],
        **({"range": [first.normMin, first.normMax]} if first.isNumber else {}),
        **({"menu": list(first.menuNames or [])} if first.isMenu else {}),
    }


def define(node: td.OP, name: str, definition: Definition | None) -> None:
    """Adds or replaces a parameter. None removes it, and also its page if that is left empty."""
    for group in [group for group in node.customParGroups if group.name == name]:
        old_page = group[0].page
        group.destroy()
        if not old_page.pars:
            old_page.destroy()
    if definition is None:
        return
    page = next((page for page in node.customPages if page.name == definition["page"]), None)
    if page is None:
        page = node.appendCustomPage(definition["page"])
    style, size = definition["style"], len(definition.get("members", []))
    if style in VECTOR_STYLES and size:
        style = style[:size]
    sized = {"size": size} if style in ("Float", "Int") and size > 1 else {}
    members: list[td.Par] = list(getattr(page, f"append{style}")(name, label=definition["label"], **sized))
    for par in members:
        if "menu" in definition and style in MENU_STYLES:
            par.menuNames = par.menuLabels = definition["menu"]
        if "range" in definition:
            par.normMin, par.normMax = definition["range"]
    for par, default in zip(members, definition["default"], strict=False):
        if not par.isPulse:
            par.default = par.val = default
