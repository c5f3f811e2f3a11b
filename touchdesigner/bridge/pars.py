"""Reading and writing parameters, with the checks that TouchDesigner leaves out."""

from __future__ import annotations

import math
import re
from typing import Any

import td

from .nodes import Refusal, suggest

State = dict[str, Any]

IN_SEQUENCE = re.compile(r"([A-Za-z]+)(\d{1,3})([a-z]\w*)")
MENU_STYLES = ("Menu", "StrMenu")
# The tab that the parameter dialog shows. Clicking another one is no edit.
VISIBLE_TAB = "pageindex"
NAMED_IN_CODE = re.compile(r"""\bop\(\s*['"]([^'"]+)['"]""")


def plain(value: object) -> Any:
    """Converts a value to one that JSON can hold."""
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(getattr(value, "path", value))


def by_name(node: td.OP) -> dict[str, td.Par]:
    """Listing is safe, whereas looking up a name can make a sequence grow."""
    return {par.name: par for par in node.pars()}


def find_par(node: td.OP, name: str, may_grow: bool = False) -> td.Par:
    known = by_name(node)
    par: td.Par | None = known.get(name)
    if par is None and may_grow and (match := IN_SEQUENCE.fullmatch(name)):
        first = known.get(f"{match[1]}0{match[3]}")
        if first is not None and first.sequence is not None:
            first.sequence.numBlocks = max(first.sequence.numBlocks, int(match[2]) + 1)
            par = by_name(node).get(name)
    if par is None:
        raise Refusal(f"{node.path} has no parameter {name}.{suggest(name, known) or ' List them with td_get_params.'}")
    return par


def live_value(par: td.Par) -> Any:
    try:
        return plain(par.eval())
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def named_by(par: td.Par) -> list[td.OP]:
    """The operators that a parameter names outright: by its value, or as `op('…')` in its expression or bind."""
    if par.mode.name == "CONSTANT":
        paths = str(par.val).split() if par.isOP else []
    else:
        paths = NAMED_IN_CODE.findall((par.bindExpr if par.mode.name == "BIND" else par.expr) or "")
    owner = par.owner
    found = [(owner if path.startswith("./") or owner.path == "/" else owner.parent()).op(path) for path in paths]
    return [node for node in found if node is not None]


def _state(mode: str, value: object, expr: str | None, bind: str | None) -> State:
    # The constant of a bound or exported parameter follows its master, so it is no part of the state.
    own = {"value": plain(value)} if mode in ("CONSTANT", "EXPRESSION") else {}
    return {"mode": mode, **own, **({"expr": expr} if expr else {}), **({"bind": bind} if bind else {})}


def _default_state(par: td.Par) -> State:
    return _state(par.defaultMode.name, par.default, par.defaultExpr, None)


def state_of(par: td.Par) -> State | None:
    """None for a parameter at its default, and for one that holds no setting."""
    if par.name == VISIBLE_TAB or par.isDefault or par.isPulse or par.isMomentary or par.readOnly:
        return None
    state = _state(par.mode.name, par.val, par.expr, par.bindExpr)
    return None if state == _default_state(par) else state


def _set_mode(par: td.Par, mode: str) -> None:
    par.mode = getattr(type(par.mode), mode)


def restore(par: td.Par, state: State | None) -> None:
    wanted = state or _default_state(par)
    # Constant first: a value written to a bound parameter would change its master.
    _set_mode(par, "CONSTANT")
    if "value" in wanted:
        par.val = wanted["value"]
    if (par.expr or "") != wanted.get("expr", ""):
        par.expr = wanted.get("expr", "")
    if (par.bindExpr or "") != wanted.get("bind", ""):
        par.bindExpr = wanted.get("bind", "")
    _set_mode(par, wanted["mode"])


def assign(par: td.Par, given: Any) -> str:
    """Sets a constant, `{"expr": …}` or `{"bind": …}`, and says what the parameter is now."""
    if par.isPulse:
        raise Refusal(f"{par.name} is a pulse. Use td_pulse_param.")
    if par.readOnly:
        raise Refusal(f"{par.name} of {par.owner.path} is read-only.")
    was = par.mode.name
    if not isinstance(given, dict):
        _check_constant(par, given)
        _set_mode(par, "CONSTANT")
        par.val = given
    elif "expr" in given:
        par.expr = given["expr"]
    else:
        par.bindExpr = given["bind"]
        _set_mode(par, "BIND")

    now = live_value(par)
    remark = "" if was in ("CONSTANT", par.mode.name) else f" (no longer in {was.lower()} mode)"
    if par.isOP and given and not now:
        remark += " (it names no operator)"
    elif par.isNumber and isinstance(given, int | float) and isinstance(now, int | float):
        remark += "" if math.isclose(now, given, rel_tol=1e-6) else f" (not {given}: it was clamped or rounded)"
    return f"{par.name} = {now!r}{remark}"


def _check_constant(par: td.Par, value: object) -> None:
    """Goes by the style: toggles and some numbers have menu names too, and some menus have none."""
    names = par.menuNames or []
    if not isinstance(value, str) or (par.style == "Menu" and value in names):
        return
    if par.style == "Menu" and names:
        # TouchDesigner would ignore a wrong name, or take the first item.
        raise Refusal(f"{par.name} is a menu of: {', '.join(names)}. {value!r} is not in it.")
    if par.style != "Menu" and (par.isNumber or par.isToggle):
        raise Refusal(f'{par.name} takes a number or a boolean, not text. An expression is given as {{"expr": "…"}}.')
