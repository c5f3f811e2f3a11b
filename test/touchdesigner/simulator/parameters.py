"""Parameters, and the pages of custom ones."""

import math
import re
import sys
from enum import Enum
from types import SimpleNamespace

from catalogue import PULSE, REFERENCE, SEQUENCES
from undo import UNDO

ParMode = Enum("ParMode", "CONSTANT EXPRESSION EXPORT BIND")


class Par:
    def __init__(self, owner, name, default, style=None):
        self.owner, self.name, self.label = owner, name, name.title()
        self.isPulse, self.isOP, self.isMenu = default is PULSE, default is REFERENCE, isinstance(default, tuple)
        self.menuNames = self.menuLabels = list(default) if self.isMenu else None
        self.default = 0 if self.isPulse else "" if self.isOP else next(iter(default), "") if self.isMenu else default
        self.isToggle = isinstance(default, bool)
        self.isNumber = isinstance(default, int | float) and not self.isToggle
        kinds = {"Pulse": self.isPulse, "OP": self.isOP, "Menu": self.isMenu, "Toggle": self.isToggle}
        plain = "Str" if not self.isNumber else type(default).__name__.title()
        self.style = style or next((kind for kind, applies in kinds.items() if applies), plain)
        # Toggles and the resolution have menu names too.
        if self.isToggle or name in ("resolutionw", "resolutionh"):
            self.isMenu, self.menuNames = True, ["off", "on"] if self.isToggle else ["640", "1280"]
        self.spec = default
        self.clampMin = self.clampMax = False
        self.isMomentary = self.readOnly = False
        self.defaultExpr, self.defaultMode = "", ParMode.CONSTANT
        self.normMin, self.normMax = 0.0, 1.0
        self.page = None
        self.pulses = 0
        # A trap that a test can set: how many more writes take effect.
        self.writes_left = math.inf
        self.state = {"val": self.default, "expr": None, "bindExpr": None, "mode": ParMode.CONSTANT}

    def _change(self, **changes):
        old = self.state
        if {**old, **changes} != old and self.writes_left > 0:
            self.writes_left -= 1
            self.state = {**old, **changes}
            UNDO.record(lambda: setattr(self, "state", old))

    def _set_val(self, value):
        if self.mode is ParMode.BIND:
            self._run(self.bindExpr).val = value
        elif self.style != "Menu" or not self.menuNames or value in self.menuNames:
            self._change(val=type(self.default)(value) if self.isNumber else value, mode=ParMode.CONSTANT)

    val = property(lambda self: self.state["val"], _set_val)
    expr = property(lambda self: self.state["expr"], lambda self, to: self._change(expr=to, mode=ParMode.EXPRESSION))
    bindExpr = property(lambda self: self.state["bindExpr"], lambda self, to: self._change(bindExpr=to))
    mode = property(lambda self: self.state["mode"], lambda self, to: self._change(mode=to))

    @property
    def sequence(self):
        match = re.match(r"([a-z]+)\d", self.name)
        return Sequence(self.owner, match[1]) if match and match[1] in SEQUENCES else None

    @property
    def isDefault(self):
        return self.mode is ParMode.CONSTANT and self.val == self.default and not self.expr and not self.bindExpr

    def eval(self):
        if self.mode is ParMode.BIND:
            return self._run(self.bindExpr).eval()
        value = self._run(self.expr) if self.mode is ParMode.EXPRESSION else self.val
        if self.isOP:
            return self.owner.near(value) if value else None
        return float(value) if self.isNumber and self.mode is ParMode.EXPRESSION else value

    def pulse(self):
        self.pulses += 1
        if self.name == "imp":
            self.owner.create("baseCOMP", "mesh")
        for dat in self.owner.children:
            listens = dat.OPType == "parameterexecuteDAT" and dat.par.onpulse.val and dat.par.op.eval() is self.owner
            if listens and self.name in dat.par.pars.val.split():
                dat.module.onPulse(self)

    def _run(self, source):
        owner = self.owner
        scope = {"me": owner, "op": owner.near, "parent": owner.parent, "math": math}
        return eval(source.strip(), {**scope, "absTime": sys.modules["td"].absTime})


class Sequence:
    """It grows only through `numBlocks`, and undo doesn't record that."""

    def __init__(self, owner, name):
        self.owner, self.name = owner, name

    @property
    def numBlocks(self):
        return len(self.owner.pars(f"{self.name}[0-9]*")) // len(self.owner.pars(f"{self.name}0*"))

    @numBlocks.setter
    def numBlocks(self, count):
        known = self.owner.parameters
        for first in self.owner.pars(f"{self.name}0*"):
            for block in range(1, count):
                name = first.name.replace("0", str(block), 1)
                known.setdefault(name, Par(self.owner, name, "" if isinstance(first.spec, str) else first.spec))
        for par in self.owner.pars(f"{self.name}[0-9]*"):
            if int(re.search(r"\d+", par.name)[0]) >= count:
                del known[par.name]


class ParCollection:
    def __init__(self, owner):
        vars(self)["owner"] = owner

    def __getitem__(self, name):
        return self.owner.parameters.get(name)

    def __getattr__(self, name):
        if self[name] is None:
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name, value):
        getattr(self, name).val = value


class ParGroup(list):
    def destroy(self):
        for par in self:
            del par.owner.parameters[par.name]
        self[0].page.groups.remove(self)


STYLES = {
    "Float": 0.0,
    "Int": 0,
    "Str": "",
    "File": "",
    "Toggle": False,
    "Menu": ("",),
    "Pulse": PULSE,
    "OP": REFERENCE,
}


class Page:
    """Undo records nothing that is done here."""

    def __init__(self, owner, name):
        self.owner, self.name, self.groups = owner, name, []

    @property
    def pars(self):
        return [par for group in self.groups for par in group]

    def destroy(self):
        self.owner.customPages.remove(self)

    def __getattr__(self, method):
        if not method.startswith("append"):
            raise AttributeError(method)
        return lambda name, label=None: self.append(method.removeprefix("append"), name, label)

    def append(self, style, name, label):
        suffixes = style.lower() if style in ("RGB", "RGBA", "XYZ", "XYZW") else [""]
        reported = {"RGB": "RGBA", "XYZ": "XYZW"}.get(style, style)
        group = ParGroup(Par(self.owner, name + suffix, STYLES.get(style, 0.0), reported) for suffix in suffixes)
        group.name, group.appended_as = name, style
        for par in group:
            par.page, par.label = self, label or name
            self.owner.parameters[par.name] = par
        self.groups.append(group)
        return group


def cell(value):
    return SimpleNamespace(val=str(value))
