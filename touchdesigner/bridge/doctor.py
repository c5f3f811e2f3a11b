"""Tries, in a scratch COMP, what the bridge assumes and TouchDesigner's documentation doesn't promise."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import td

from . import chat, custom, edits, extras, frames, geometry, health, layout, pars, reads, recipes, snapshots
from .batch import Call, run_calls
from .cooking import cook
from .editor import Editor
from .faults import faults_of
from .fields import describe
from .fixtures import patch_of
from .hardware import MIDI_TABLES, has_pops
from .nodes import HOME, at, children, find
from .revert import revert
from .undo_block import UndoBlock

PAUSE_MS = 3000
LOOP_LIFETIME_MS = 30_000

# Whether the assumption holds, and what was seen.
Finding = tuple[bool, str]


def examine(scratch: str, macros: list[Call]) -> dict[str, Any]:
    """Belay has aimed the macros at the COMP `scratch`, which doesn't exist yet."""
    comp = td.root.create("baseCOMP", scratch.removeprefix("/"))
    probes = PROBES | {f"The macro {call['id']} builds": partial(_macro_builds, call) for call in macros}
    try:
        findings = [_attempt(title, probe, comp) for title, probe in probes.items()]
    finally:
        comp.destroy()
    findings.append({"title": "The scratch COMP is gone", "holds": at(scratch) is None, "seen": ""})
    return {"app": f"{td.app.product} {td.app.build} on {td.app.osName}", "findings": findings}


def start_loop(scratch: str, macro: Call) -> dict[str, Any]:
    """Builds the feedback macro, and leaves it to run. It deletes itself if `check_loop` never comes."""
    td.root.create("baseCOMP", scratch.removeprefix("/"))
    cleanup = f"op({scratch!r}) is None or op({scratch!r}).destroy()"
    td.run(cleanup, delayMilliSeconds=LOOP_LIFETIME_MS, delayRef=td.op.TDResources)
    run_calls(Editor([]), [macro])
    return {"cooks": _feedback_cooks(scratch)}


def check_loop(scratch: str, cooks: int) -> dict[str, Any]:
    gained = _feedback_cooks(scratch) - cooks
    find(scratch).destroy()
    seen = f"{gained} cooks" if td.root.time.play else "the timeline is paused: start it, and try again"
    return {"title": "A feedback loop advances with nobody watching", "holds": gained > 0, "seen": seen}


def _feedback_cooks(scratch: str) -> int:
    feedback = at(f"{scratch}/feedback_loop/feedback")
    return 0 if feedback is None else int(feedback.totalCooks)


def pause() -> dict[str, Any]:
    """TouchDesigner starts the timeline again by itself, as it may not answer while paused."""
    was_playing = bool(td.root.time.play)
    if was_playing:
        td.run("root.time.play = True", delayMilliSeconds=PAUSE_MS, delayRef=td.op.TDResources)
        td.root.time.play = False
    return {"wasPlaying": was_playing, "pauseMs": PAUSE_MS}


def _attempt(title: str, probe: Callable[[td.OP], Finding], comp: td.OP) -> dict[str, Any]:
    try:
        holds, seen = probe(comp)
    except Exception as error:
        holds, seen = False, f"{type(error).__name__}: {error}"
    return {"title": title, "holds": holds, "seen": seen}


def _new(comp: td.OP, type: str) -> td.OP:
    return comp.create(type, f"probe_{uuid.uuid4().hex[:6]}")


def _binds_loopback(_: td.OP) -> Finding:
    address = pars.by_name(find(f"{HOME}/webserver")).get("localaddress")
    return (False, "this build has no localaddress") if address is None else (address.val == "127.0.0.1", address.val)


def _block_is_named(comp: td.OP) -> Finding:
    with UndoBlock("doctor") as block:
        path = _new(comp, "nullTOP").path
    return block.undo_if_ours() and at(path) is None, ""


def _undo_takes_text(comp: td.OP) -> Finding:
    """First as TouchDesigner records it, and then with the bridge's callback, which is what counts."""
    outcomes = []
    for with_callback in (False, True):
        dat, holder, editor = _new(comp, "textDAT"), _new(comp, "baseCOMP"), Editor([])
        with UndoBlock("doctor") as block:
            _new(comp, "nullTOP")
            edits.set_content(editor, dat.path, text="changed")
            edits.custom_parameters(editor, holder.path, "Probe", [{"name": "Size", "style": "Float"}])
            if with_callback:
                block.complete(editor.whole.changes())
        block.undo_if_ours()
        outcomes.append((dat.text != "changed", not custom.definitions(holder)))
    return all(outcomes[1]), f"without the callback: text {outcomes[0][0]}, custom parameter {outcomes[0][1]}"


def _shader_fails_at_once(comp: td.OP) -> Finding:
    shader = _new(comp, "glslTOP")
    find(f"{shader.path}_pixel").text = "void main() { this is no GLSL"
    cook(shader)
    fault = faults_of(shader).get("glsl")
    return fault is not None, f"{fault['message'] if fault else 'no fault'}; errors() is {shader.errors()!r}"


def _python_is_marked(comp: td.OP) -> Finding:
    dat, editor = _new(comp, "textDAT"), Editor([])
    editor.begin_call(allows_errors=True)
    edits.set_content(editor, dat.path, text="def broken(:", language="python")
    cook(dat)
    return "python" in faults_of(dat), f"TouchDesigner itself says {dat.errors() + dat.scriptErrors()!r}"


def _parameter_resets(comp: td.OP) -> Finding:
    par = pars.find_par(_new(comp, "levelTOP"), "opacity")
    pars.assign(par, {"expr": "0.25 + 0.25"})
    value = pars.live_value(par)
    pars.restore(par, None)
    return value == 0.5 and pars.state_of(par) is None, ""


def _snapshot_returns(comp: td.OP) -> Finding:
    node = _new(comp, "levelTOP")
    pars.assign(pars.find_par(node, "opacity"), 0.5)
    before, name, snapshot = describe(node), node.name, snapshots.take(node)
    node.destroy()
    return describe(snapshots.bring_back(snapshot or "", comp, name)) == before, ""


def _midi_tables_exist(_: td.OP) -> Finding:
    missing = [path for path in MIDI_TABLES.values() if at(path) is None]
    return not missing, f"missing: {', '.join(missing)}" if missing else ""


def _viewer_is_on(comp: td.OP) -> Finding:
    edits.create_node(Editor([]), f"{comp.path}/shown", "noiseTOP")
    return bool(find(f"{comp.path}/shown").viewer), f"a script's own has viewer {_new(comp, 'noiseTOP').viewer}"


def _tab_is_no_edit(comp: td.OP) -> Finding:
    node = _new(comp, "levelTOP")
    before = describe(node)
    pars.find_par(node, pars.VISIBLE_TAB).val = 1
    return describe(node) == before, ""


def _outputs_stay_uncooked(comp: td.OP) -> Finding:
    holder = _new(comp, "baseCOMP")
    output, after = _new(holder, "moviefileoutTOP"), _new(holder, "nullTOP")
    after.inputConnectors[0].connect(output)
    cooks = output.totalCooks
    health.get_errors(holder.path)
    reads.get_node_detail(after.path)
    return output.totalCooks == cooks, ""


def _rgb_keeps_its_size(comp: td.OP) -> Finding:
    holder = _new(comp, "baseCOMP")
    edits.custom_parameters(Editor([]), holder.path, "Probe", [{"name": "Tint", "style": "RGB"}])
    definition = custom.definitions(holder)["Tint"]
    custom.define(holder, "Tint", definition)
    return len(custom.definitions(holder)["Tint"]["members"]) == 3, f"its style reads {definition['style']}"


def _sequence_shrinks(comp: td.OP) -> Finding:
    node, editor = _new(comp, "constantCHOP"), Editor([])
    before = extras.read(node)
    edits.set_params(editor, node.path, {"const3name": "probe"})
    grew = extras.read(node) != before
    revert(Editor([]), editor.whole.changes())
    return grew and extras.read(node) == before, ""


def _numbers_pass_menus(comp: td.OP) -> Finding:
    node = _new(comp, "noiseTOP")
    edits.set_params(Editor([]), node.path, {"resolutionw": 300, "mono": False})
    return (node.par.resolutionw.eval(), bool(node.par.mono.eval())) == (300, False), ""


def _annotation_is_found(comp: td.OP) -> Finding:
    note = {"name": "note", "title": "Probe", "around": [_new(comp, "nullTOP").name]}
    layout.layout(Editor([]), comp.path, annotate=note)
    return find(f"{comp.path}/note").par.Titletext.eval() == "Probe", ""


def _geometry_is_read(comp: td.OP) -> Finding:
    types = ["boxSOP", *(["boxPOP"] if has_pops() else [])]
    found = [geometry.geometry_data(_new(comp, type).path, limit=1) for type in types]
    return all(len(each["values"]["P"][0]) == 3 for each in found), ", ".join(types)


def _geometry_comp_has_a_shape(comp: td.OP) -> Finding:
    rendered = [child.name for child in children(_new(comp, "geometryCOMP")) if child.render]
    return bool(rendered), ", ".join(rendered)


def _fixture_is_addressed(comp: td.OP) -> Finding:
    if not has_pops():
        return True, "not tried: this build has no POPs"
    fixture = _new(comp, "dmxfixturePOP")
    fixture.inputConnectors[0].connect(_new(comp, "pointgeneratorPOP"))
    patch = patch_of(fixture)
    return bool(patch["addresses"]), patch["addressed_by"]


def _pixels_are_read(comp: td.OP) -> Finding:
    picture = frames.analyze_frame(_new(comp, "noiseTOP").path)["picture"]
    return picture == "has detail", picture


def _help_leaves_nothing(_: td.OP) -> Finding:
    before = len(children(find(HOME)))
    lines = reads.operator_help("levelTOP", "opacity")
    return len(lines) > 1 and len(children(find(HOME))) == before, ""


def _selection_is_read(_: td.OP) -> Finding:
    network = reads.get_selection()["network"]
    return at(network) is not None, network


def _recipe_rebuilds(comp: td.OP) -> Finding:
    original = _new(comp, "baseCOMP")
    name = _new(original, "noiseTOP").name
    recipes.build_recipe(Editor([]), f"{comp.path}/rebuilt", recipes.save_recipe(original.path)["snapshot"])
    return at(f"{comp.path}/rebuilt/{name}") is not None and find(f"{comp.path}/rebuilt").allowCooking, ""


def _browser_loads(_: td.OP) -> Finding:
    with snapshots.scratch_comp() as holder:
        return chat.load_browser(holder).family == "COMP", ""


def _macro_builds(call: Call, _: td.OP) -> Finding:
    editor = Editor([])
    error = run_calls(editor, [call])[call["id"]].get("error")
    damage, notices = editor.check()
    return error is None and not damage, error or "; ".join([fault["message"] for fault in damage] + notices)


PROBES: dict[str, Callable[[td.OP], Finding]] = {
    "The bridge listens on this computer only": _binds_loopback,
    "A named undo block is one entry, and undoes": _block_is_named,
    "Ctrl-Z takes back DAT text and custom parameters": _undo_takes_text,
    "A broken shader shows after one forced cook": _shader_fails_at_once,
    "A Text DAT can be marked as Python": _python_is_marked,
    "A parameter goes back to its default": _parameter_resets,
    "A deleted operator comes back from its snapshot": _snapshot_returns,
    "The MIDI tables are where they are expected": _midi_tables_exist,
    "A new operator has its viewer on": _viewer_is_on,
    "Clicking a parameter tab is no edit": _tab_is_no_edit,
    "A read cooks no output": _outputs_stay_uncooked,
    "An RGB parameter comes back with three members": _rgb_keeps_its_size,
    "A sequence grows, and shrinks again on undo": _sequence_shrinks,
    "Toggles and numbers are not taken for menus": _numbers_pass_menus,
    "An annotation is made, named and found": _annotation_is_found,
    "Points can be read": _geometry_is_read,
    "A new Geometry COMP holds a shape that renders": _geometry_comp_has_a_shape,
    "DMX fixtures have addresses": _fixture_is_addressed,
    "Pixels can be read": _pixels_are_read,
    "Operator help leaves nothing behind": _help_leaves_nothing,
    "The selection can be read": _selection_is_read,
    "A recipe is built again": _recipe_rebuilds,
    "The palette has the browser for the chat panel": _browser_loads,
}
