"""What an operator computes and complains of. Nothing shows until it has cooked."""

import fnmatch
import re
import struct
import zlib
from types import SimpleNamespace

import geometry
from catalogue import DEVICES, SOURCES
from pictures import pixels

GLSL_WARNING = "The GLSL Shader has compile errors (Use Info DAT to see details)."
# The path of each device operator, each time that it cooked.
DEVICE_COOKS = []


class Channel(SimpleNamespace):
    def __float__(self):
        return float(self.vals[-1])

    def __mul__(self, factor):
        return float(self) * factor


class Cooking:
    # Set during a passive read. The simulator computes data on demand, where TouchDesigner would have it cached.
    is_passive = False

    def __init__(self):
        self.cook_errors, self.cook_warnings, self.extension_errors, self.script_errors = [], [], [], ""
        self.cpuCookTime = self.gpuCookTime = 0.0
        self.gpuMemory = self.totalCooks = 0
        self.extensions = []
        self.last_frame, self.primitive_values = None, {}

    def errors(self):
        return "\n".join(f"  Error: {text} ({self.path})" for text in self.cook_errors + self.extension_errors)

    def warnings(self):
        return "\n".join(f"Warning: {text} ({self.path})" for text in self.cook_warnings)

    def scriptErrors(self):
        return self.script_errors

    def clearScriptErrors(self):
        self.script_errors = ""

    def upstream(self, found=None):
        """Itself and all that cooking it pulls, inputs first."""
        found = {} if found is None else found
        if self not in found:
            found[self] = None
            named = [self.near(par.val) for par in self.pars() if par.isOP and par.val and self.holder]
            for feeder in filter(None, self.wires + named):
                feeder.upstream(found)
        return list(reversed(found))

    def cook(self, force=False):
        for node in self.upstream():
            node.cook_alone()

    def access(self):
        """Reading an operator's data cooks it, unless it is read through `passive`."""
        if not self.is_passive:
            self.cook()

    def __getattr__(self, name):
        if vars(self).get("family") not in ("POP", "SOP") or name not in (known := geometry.members(self)):
            raise AttributeError(name)
        self.access()
        return known[name]

    def numpyArray(self):
        self.access()
        return pixels(self)

    def cook_alone(self):
        self.totalCooks += 1
        if self.OPType in DEVICES:
            DEVICE_COOKS.append(self.path)
        self.cook_errors, self.cook_warnings = [], []
        if sum(wire is not None for wire in self.wires) < self.needed_inputs:
            self.cook_errors.append("Not enough sources specified")
        for par in self.pars():
            try:
                if par.eval() is None and par.isOP and par.val:
                    self.cook_warnings.append(
                        f'Invalid path for node "{par.val}" referenced by parameter "{par.label}"'
                    )
            except Exception as error:
                self.cook_errors.append(traced(error, f"Parameter: {par.name}"))
        if self.OPType == "moviefileinTOP" and self.par.file.val:
            self.cook_warnings.append("Failed to open file.")
        if self.OPType == "midiinmapCHOP":
            self.cook_warnings.append("Could not open the MIDI interface")
        if self.OPType == "glslTOP":
            self._compile()

    def _compile(self):
        """No compiler: it knows unbalanced brackets, and a missing semicolon before a closing brace."""
        dat = self.par.pixeldat.eval()
        text = dat.text if dat else ""
        is_broken = any(text.count(a) != text.count(b) for a, b in ("()", "{}")) or re.search(r"[\w)]\s*}", text)
        pixel = f"ERROR: {dat.path}:{len(text.splitlines())}: syntax error" if is_broken else "Compiled Successfully"
        self.compileResult = f"Vertex Shader Compile Results:\nCompiled Successfully\nPixel Shader:\n{pixel}\n"
        self.cook_warnings += [GLSL_WARNING] if is_broken else []

    def initializeExtensions(self):
        self.extensions, self.extension_errors = [], []
        try:
            if self.par.ext0object.val:
                self.extensions = [eval(self.par.ext0object.val, {"op": self.near, "me": self})]
        except Exception as error:
            self.extensions, self.extension_errors = [None], [traced(error, "Extension 1")]

    @property
    def module(self):
        if getattr(self, "compiled", (None,))[0] != self.text:
            scope = {"me": self, "op": self.near}
            exec(compile(self.text, self.path, "exec"), scope)
            self.compiled = (self.text, SimpleNamespace(**scope))
        return self.compiled[1]

    def chans(self):
        if self.OPType in DEVICES:
            self.access()
        if self.OPType == "constantCHOP":
            pairs = zip(self.pars("const*name"), self.pars("const*value"), strict=True)
            return [Channel(name=name.eval(), vals=[value.eval()]) for name, value in pairs if name.eval()]
        if not any(self.wires):
            return [Channel(name=name, vals=vals) for name, vals in SOURCES.get(self.OPType, {}).items()]
        gain = self.par.gain.eval() if self.OPType == "mathCHOP" else 1
        pattern = self.par.channames.eval() if self.OPType == "selectCHOP" else "*"
        taken = [each for each in self.wires[0].chans() if fnmatch.fnmatchcase(each.name, pattern)]
        return [Channel(name=each.name, vals=[value * gain for value in each.vals]) for each in taken]

    def __getitem__(self, key):
        return next((each for at, each in enumerate(self.chans()) if key in (at, each.name)), None)

    numChans = property(lambda self: len(self.chans()))
    numSamples, rate = 1, 60.0
    width = property(lambda self: self._side("resolutionw"))
    height = property(lambda self: self._side("resolutionh"))

    def _side(self, name):
        if self.OPType in DEVICES:
            self.access()
        follows = self.par.outputresolution.val == "useinput" and self.wires and self.wires[0]
        return follows._side(name) if follows else self.parameters[name].val

    def image(self, file_type):
        """A black PNG of the TOP's size, whichever type was asked for."""
        if file_type not in (".jpg", ".png"):
            return bytearray()
        self.access()
        header = struct.pack(">IIBBBBB", self.width, self.height, 8, 0, 0, 0, 0)
        pixels = zlib.compress(bytes((self.width + 1) * self.height))
        chunks = [b"IHDR" + header, b"IDAT" + pixels, b"IEND"]
        framed = [struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks]
        return bytearray(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


class Passive:
    """What `passive(op)` gives: the operator, read without cooking."""

    def __init__(self, node):
        self.node = node

    def __getattr__(self, name):
        value = self._quietly(getattr, self.node, name)
        return (lambda *args, **named: self._quietly(value, *args, **named)) if callable(value) else value

    def _quietly(self, function, *args, **named):
        Cooking.is_passive = True
        try:
            return function(*args, **named)
        finally:
            Cooking.is_passive = False


def traced(error, context):
    return f"{type(error).__name__}: {error} \n, line 1, in <module>\nContext:({context})"
