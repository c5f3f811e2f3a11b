"""Operators as a network: names, wires and copies. Undo records these, and not a DAT's content."""

import fnmatch
import itertools
import re

from catalogue import COMMON, CREATED_WITH, TYPES
from cooking import Cooking
from parameters import Page, Par, ParCollection, cell
from undo import UNDO

IDS = itertools.count(1)
SAVED = []
SHADER = "out vec4 fragColor;\nvoid main() { fragColor = TDOutputSwizzle(vec4(1.0)); }\n"


class Connector:
    def __init__(self, owner, index, is_input):
        self.owner, self.index, self.isInput = owner, index, is_input

    @property
    def connections(self):
        if self.isInput:
            source = self.owner.wires[self.index]
            return [] if source is None else source.outputConnectors
        siblings = self.owner.holder.children if self.owner.holder else []
        return [Connector(op, at, True) for op in siblings for at, wire in enumerate(op.wires) if wire is self.owner]

    def connect(self, target):
        source = target.owner if isinstance(target, Connector) else target
        # Across COMPs it raises nothing, and drops the old wire.
        self.owner.wire(self.index, source if source.holder is self.owner.holder else None)

    def disconnect(self):
        self.owner.wire(self.index, None)


class OP(Cooking):
    def __init__(self, holder, op_type, name):
        super().__init__()
        self.holder, self.OPType, self._name, self.id = holder, op_type, name, next(IDS)
        self.family = re.search(r"[A-Z]+$", op_type)[0]
        self.needed_inputs, inputs, own = TYPES[op_type]
        self.wires = [None] * inputs
        specs = {"pageindex": 0} | COMMON.get(self.family, {}) | own
        self.parameters = {name: Par(self, name, spec) for name, spec in specs.items()}
        for name, value in CREATED_WITH.get(op_type, {}).items():
            self.parameters[name].state["val"] = value
        self.par = ParCollection(self)
        self.children, self.customPages = [], []
        self.nodeX = self.nodeY = 0
        self.nodeWidth, self.nodeHeight = 130, 90
        self.bypass = self.display = self.render = self.viewer = self.selected = False
        self.storage, self.currentChild, self.is_open = {}, None, False
        self.allowCooking, self.dock = True, None
        self.isTable, self.isEditable = op_type in ("tableDAT", "dmxmapDAT"), op_type != "dmxmapDAT"
        self.text, self.table = "", [[""]]

    path = property(lambda self: "/" if self.holder is None else f"{self.holder.path.rstrip('/')}/{self.name}")
    valid = property(lambda self: self.holder is None or (self in self.holder.children and self.holder.valid))
    docked = property(lambda self: [op for op in self.holder.children if op.dock is self] if self.holder else [])
    inputConnectors = property(lambda self: [Connector(self, at, True) for at in range(len(self.wires))])
    outputConnectors = property(lambda self: [] if self.family == "COMP" else [Connector(self, 0, False)])
    customParGroups = property(lambda self: [group for page in self.customPages for group in page.groups])
    selectedChildren = property(lambda self: [child for child in self.children if child.selected])
    numRows = property(lambda self: len(self.table))
    numCols = property(lambda self: max(map(len, self.table), default=0))

    @property
    def name(self):
        return self._name

    @name.setter
    def name(self, name):
        old, self._name = self._name, self.holder.free_name(name)
        UNDO.record(lambda: setattr(self, "_name", old))

    def parent(self):
        return self.holder

    def pars(self, pattern="*"):
        return [par for par in self.parameters.values() if fnmatch.fnmatchcase(par.name, pattern)]

    def op(self, path, includeUtility=False):
        node = self
        while path.startswith("/") and node.holder:
            node = node.holder
        for part in [part for part in path.split("/") if part not in ("", ".")]:
            matches = (child for child in node.listed(includeUtility) if fnmatch.fnmatchcase(child.name, part))
            node = node.holder if part == ".." else next(matches, None)
            if node is None:
                return None
        return node

    def near(self, path):
        return (self if path.startswith("./") else self.holder).op(path)

    def findChildren(self, maxDepth=None, includeUtility=False):
        below = None if maxDepth is None else maxDepth - 1
        listed = [] if maxDepth == 0 else self.listed(includeUtility)
        return [op for child in listed for op in [child, *child.findChildren(below, includeUtility)]]

    def listed(self, includeUtility):
        return [child for child in self.children if includeUtility or child.OPType != "annotateCOMP"]

    def free_name(self, name):
        taken = {child.name for child in self.children}
        numbered = (f"{name.rstrip('0123456789')}{n}" for n in itertools.count(1))
        return next(each for each in itertools.chain([name], numbered) if each not in taken)

    def create(self, op_type, name):
        node = self._add(OP(self, op_type, self.free_name("annotate1" if op_type == "annotateCOMP" else name)))
        if op_type == "annotateCOMP":
            node.create("baseCOMP", "back")
            UNDO.close()
        if op_type == "geometryCOMP":
            node.create("torusPOP", "torus1").render = True
        if op_type == "glslTOP":
            pixel = self.create("textDAT", f"{node.name}_pixel")
            pixel.dock, pixel.text, node.par.pixeldat = node, SHADER, pixel.name
        if op_type == "dmxoutPOP":
            self.create("dmxmapDAT", f"{node.name}_map").dock = node
        return node

    def _add(self, node):
        self.children.append(node)
        UNDO.record(lambda: node in self.children and self.children.remove(node))
        return node

    def copy(self, source, name=None, includeDocked=True):
        node = self._add(source.twin(self, self.free_name(name or source.name)))
        for each in source.docked if includeDocked else []:
            self.copy(each).dock = node
        return node

    def twin(self, holder, name):
        node = OP(holder, self.OPType, name)
        for page in self.customPages:
            twin_page = node.appendCustomPage(page.name)
            for group in page.groups:
                twin_page.append(group.appended_as, group.name, group[0].label)
        for key, par in self.parameters.items():
            twin_par = node.parameters.setdefault(key, Par(node, key, par.spec))
            vars(twin_par).update({k: v for k, v in vars(par).items() if k not in ("owner", "page")})
        for key in (
            "nodeX",
            "nodeY",
            "nodeWidth",
            "nodeHeight",
            "viewer",
            "allowCooking",
            "bypass",
            "display",
            "render",
            "text",
        ):
            setattr(node, key, getattr(self, key))
        node.table = [list(row) for row in self.table]
        twins = {child: child.twin(node, child.name) for child in self.children}
        for child, twin in twins.items():
            twin.wires, twin.dock = [twins.get(wire) for wire in child.wires], twins.get(child.dock)
        node.children = list(twins.values())
        return node

    def destroy(self):
        holder, fed = self.holder, [each for output in self.outputConnectors for each in output.connections]
        holder.children.remove(self)
        for connector in fed:
            connector.owner.wire(connector.index, next(iter(self.wires), None))
        UNDO.record(self._return)

    def _return(self):
        self.holder.children.append(self)
        for node in [self, *self.findChildren()]:
            node.id = next(IDS)

    def wire(self, index, source):
        old, self.wires[index] = self.wires[index], source
        UNDO.record(lambda: self.wires.__setitem__(index, old))

    def appendCustomPage(self, name):
        self.customPages.append(Page(self, name))
        return self.customPages[-1]

    def saveByteArray(self, *image_type, **quality):
        if self.family == "TOP":
            return self.image(*image_type)
        SAVED.append(self.twin(None, self.name))
        return bytearray(str(len(SAVED) - 1).encode())

    def loadByteArray(self, data):
        return self.copy(SAVED[int(data)])

    def loadTox(self, path):
        """Every file is the palette's browser, in the COMP that wraps a palette component."""
        open(path).close()
        wrapper = self.create("baseCOMP", "webBrowser")
        wrapper.create("nullTOP", "icon")
        wrapper.create("baseCOMP", "webBrowser").appendCustomPage("Browser").appendStr("Address")
        return wrapper

    def openViewer(self, unique=False, borders=True):
        self.is_open = True

    openParameters = openViewer

    def store(self, key, value):
        self.storage[key] = value

    def fetch(self, key):
        return self.storage[key]

    def rows(self):
        if self.OPType == "dmxmapDAT" and not self.is_passive:
            (self.dock or self).cook()
        return [[cell(value) for value in row] for row in self.table]

    def clear(self):
        self.table = []

    def appendRow(self, row):
        self.table.append(list(row))
