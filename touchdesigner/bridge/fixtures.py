"""The DMX address of each fixture of a DMX Fixture POP, in which each primitive is one fixture."""

from __future__ import annotations

import re
from typing import Any

import td

from . import pars
from .cooking import readable
from .fields import rows_of
from .geometry import sizes
from .nodes import sources

UNIVERSE_CHANNELS = 512
MAX_FIXTURES = 200
OVERRIDES = {f"DMXFixture{name}": name.lower() for name in ("Net", "Subnet", "Universe", "Channel", "NetAddress")}

Address = dict[str, Any]


def patch_of(node: td.OP) -> dict[str, Any]:
    settings = {par.name: pars.live_value(par) for par in node.pars() if not par.isPulse}
    start = {name: settings.get(name) for name in ("net", "subnet", "universe", "channel")}
    count, method, addresses = 0, "nothing: it has no input", list[Address]()
    if sources(node):
        geometry = readable(sources(node)[0])
        count = geometry.numPrims()
        method, addresses = _addresses(node, geometry, settings, min(count, MAX_FIXTURES))
    return {"path": node.path, "start": start, "count": count, "addressed_by": method, "addresses": addresses}


def _addresses(node: td.OP, geometry: td.OP, settings: dict[str, Any], count: int) -> tuple[str, list[Address]]:
    """A routing table overrides the attributes, which override the parameters."""
    table = node.par.routingtable.eval()
    rows = [] if settings["autolayout"] or table is None else rows_of(readable(table))
    if len(rows) > 1:
        return "routing table", [dict(zip(rows[0], row, strict=False)) for row in rows[1 : MAX_FIXTURES + 1]]

    present = [name for name in sizes(geometry.primAttributes) if name in OVERRIDES]
    if present and count:
        columns = {OVERRIDES[name]: pars.plain(geometry.prims(name, count=count)) for name in present}
        return "attributes", [{"fixture": n, **{key: each[n] for key, each in columns.items()}} for n in range(count)]

    width = _channels_per_fixture(geometry, settings)
    addresses = None if width is None else _auto_layout(settings, width, count)
    if addresses is None:
        return "auto layout, which can't be worked out for this profile: read it from a DMX Map DAT", []
    return "auto layout, worked out from the profile", addresses


def _auto_layout(settings: dict[str, Any], width: int, count: int) -> list[Address] | None:
    addresses = []
    universe, offset = settings["universe"], max(settings["channel"], 1) - 1
    for fixture in range(count):
        universe, offset = universe + offset // UNIVERSE_CHANNELS, offset % UNIVERSE_CHANNELS
        if offset + width > UNIVERSE_CHANNELS:
            if settings["quantizeuni"] == "component":
                return None
            if settings["quantizeuni"] == "fixture":
                universe, offset = universe + 1, 0
        addresses.append({"fixture": fixture, "universe": universe, "channel": offset + 1, "channels": width})
        offset += width + settings["changap"]
    return addresses


def _channels_per_fixture(geometry: td.OP, settings: dict[str, Any]) -> int | None:
    """None where it depends on what Python can't read, such as the number of points in each of several primitives."""
    primitives, vertices = geometry.numPrims(), geometry.numVerts()
    points = vertices if primitives == 1 else 1 if vertices == primitives else None
    total = 0
    for block in [name.removesuffix("valueres") for name in settings if re.fullmatch(r"dmxchan\d+valueres", name)]:
        per_point = settings[f"{block}valuetype"] == "point"
        repeats = points if per_point else 1
        if settings[f"{block}valuesource"] == "constant":
            components: list[int | None] = [int(settings[f"{block}numcomps"])]
        else:
            known = sizes(geometry.pointAttributes if per_point else geometry.primAttributes)
            components = [1 if "(" in name else known.get(name) for name in settings[f"{block}attr"].split()]
        if repeats is None or None in components or settings.get(f"{block}group"):
            return None
        total += repeats * sum(filter(None, components)) * int(settings[f"{block}valueres"].removeprefix("b")) // 8
    return total
