"""Questions about DMX and MIDI. None of them sends anything to a device."""

from __future__ import annotations

from typing import Any

import td

from . import pars
from .cooking import safe_value
from .faults import notices_of
from .fields import rows_of
from .fixtures import patch_of
from .nodes import Refusal, at, children, find, sources, tree
from .reads import chop_data, limited

FIRST_SERIES_WITH_POPS = (2025, 30000)
OUTPUT_PARS = ("active", "interface", "rate", "net", "subnet", "universe", "netaddress", "localaddress")
MIDI_TABLES = {
    "inputs": "/local/midi/midi_inputs",
    "outputs": "/local/midi/midi_outputs",
    "mapped": "/local/midi/device",
}


def has_pops() -> bool:
    return tuple(int(part) for part in str(td.app.build).split(".")[:2]) >= FIRST_SERIES_WITH_POPS


def dmx_status(path: str = "/") -> dict[str, Any]:
    outputs = [node for node in tree(find(path, "COMP")) if node.OPType in ("dmxoutCHOP", "dmxoutPOP")]
    available = (
        "dmxoutCHOP and the DMX POPs" if has_pops() else "dmxoutCHOP only: the DMX POPs need 2025.30000 or later"
    )
    return {"build": td.app.build, "available": available, "outputs": [_output(node) for node in outputs]}


def _output(node: td.OP) -> dict[str, Any]:
    values = {name: safe_value(par) for name, par in pars.by_name(node).items() if name in OUTPUT_PARS}
    problems = notices_of(node)
    if values.get("interface") == "artnet" and str(values.get("netaddress")).endswith(".255"):
        problems.append("The address is a broadcast, which reaches every Art-Net device on the network.")
    if isinstance(values.get("rate"), int | float) and values["rate"] > 44:
        problems.append("The rate is above the 44 a second that DMX carries.")
    return {"path": node.path, "type": node.OPType, **values, "problems": problems}


def dmx_inspect(path: str) -> dict[str, Any]:
    node = find(path)
    if node.OPType == "dmxoutCHOP":
        # Its input is read, since cooking the output itself would send.
        return {**_output(node), "sends": [chop_data(source.path, samples=512) for source in sources(node)]}
    if not has_pops():
        raise Refusal(f"{path} is no dmxoutCHOP, and build {td.app.build} has no DMX POPs: they need 2025.30000.")
    if node.OPType == "dmxfixturePOP":
        profile = {par.name: safe_value(par) for par in node.pars() if not par.isPulse}
        return {**patch_of(node), "parameters": profile}
    if node.OPType != "dmxoutPOP":
        raise Refusal(f"{path} is a {node.OPType}. Give a dmxoutCHOP, a dmxoutPOP or a dmxfixturePOP.")
    named = [each for par in node.pars("fixture*pop") for each in pars.named_by(par) or _evaluated(par)]
    fixtures = {each.id: each for each in sources(node) + named if each.OPType == "dmxfixturePOP"}
    return {**_output(node), "fixtures": [patch_of(each) for each in fixtures.values()], "map": _map_of(node)}


def _evaluated(par: td.Par) -> list[td.OP]:
    value = pars.live_value(par)
    node = at(value) if isinstance(value, str) else None
    return [] if node is None else [node]


def _map_of(output: td.OP) -> list[Any] | None:
    """The table of its DMX Map DAT as that last cooked, since cooking it would cook the output."""
    for dat in [each for each in children(output.parent()) if each.OPType == "dmxmapDAT"]:
        if pars.live_value(dat.par.dmxpop) == output.path or any(each.id == dat.id for each in output.docked):
            return limited(rows_of(td.passive(dat)), 200)
    return None


def midi_devices() -> dict[str, Any]:
    tables = {name: at(path) for name, path in MIDI_TABLES.items()}
    users = [node for node in tree(td.root) if node.OPType.startswith("midi")]
    return {
        **{name: "(no such table)" if table is None else rows_of(table) for name, table in tables.items()},
        "operators": [{"path": node.path, "problems": notices_of(node)} for node in users],
        "note": "The lists of ports can be stale. A person maps devices under Dialogs > MIDI Device Mapper.",
    }
