"""The operator types that the simulator has: their inputs, and their parameters with defaults.

A tuple is a menu, whose first item is the default. The names are those of TouchDesigner's documentation.
"""

PULSE = object()
REFERENCE = object()

RESOLUTION = {"outputresolution": ("useinput", "custom"), "resolutionw": 256, "resolutionh": 256, "chanmask": ()}
LANGUAGE = {"language": ("input", "text", "python", "glsl")}
DMX = {
    "active": True,
    "interface": ("serial", "enttecusbpro", "artnet", "sacn"),
    "rate": 40,
    "netaddress": "255.255.255.255",
}
COMMON = {
    "TOP": RESOLUTION,
    "COMP": {"ext0object": "", "ext0name": "", "ext0promote": False, "reinitextensions": PULSE, "opviewer": REFERENCE},
}
SEQUENCES = ("const", "vec", "dmxchan", "fixture")
# Parameters that are created with a value other than their default.
CREATED_WITH = {"blurTOP": {"preshrink": 2}}
# Cooking one of these opens a device, sends or records.
DEVICES = ("audiodeviceinCHOP", "dmxoutCHOP", "dmxoutPOP", "midiinmapCHOP", "moviefileoutTOP")

# The inputs that it needs, the inputs that it has, and its parameters.
TYPES = {
    "annotateCOMP": (0, 0, {"Titletext": "", "Bodytext": ""}),
    "geometryCOMP": (0, 0, {}),
    "baseCOMP": (0, 0, {}),
    "cameraCOMP": (0, 0, {"tz": 5.0}),
    "fbxCOMP": (0, 0, {"file": "", "imp": PULSE}),
    "lightCOMP": (0, 0, {}),
    "blurTOP": (1, 1, {"size": 7.0, "preshrink": 1}),
    "cacheTOP": (1, 1, {"cachesize": 32, "alwayscook": False}),
    "circleTOP": (0, 1, {"radiusx": 0.4, "radiusy": 0.4, "centerx": 0.0}),
    "feedbackTOP": (1, 1, {"top": REFERENCE, "resetpulse": PULSE}),
    "fitTOP": (1, 1, {}),
    "glslTOP": (0, 3, {"pixeldat": REFERENCE, "vec0name": "", "vec0valuex": 0.0, "vec0valuey": 0.0}),
    "levelTOP": (1, 1, {"opacity": 1.0, "gamma1": 1.0}),
    "moviefileinTOP": (0, 0, {"file": ""}),
    "moviefileoutTOP": (
        1,
        1,
        {
            "type": ("movie", "image"),
            "videocodec": ("mjpa", "prores", "hap", "h264nvgpu"),
            "file": "",
            "fps": 60.0,
            "record": False,
        },
    ),
    "noiseTOP": (0, 2, {"amp": 0.5, "period": 1.0, "tz": 0.0, "mono": True, "type": ("simplex3d", "sparse")}),
    "nullTOP": (1, 1, {}),
    "outTOP": (1, 1, {}),
    "overTOP": (2, 2, {}),
    "renderTOP": (0, 0, {"geometry": REFERENCE, "camera": REFERENCE, "lights": REFERENCE}),
    "selectTOP": (0, 0, {"top": REFERENCE}),
    "analyzeCHOP": (1, 1, {"function": ("average", "maximum", "rmspower")}),
    "audiodeviceinCHOP": (0, 0, {}),
    "constantCHOP": (0, 0, {"const0name": "chan1", "const0value": 0.0}),
    "dmxoutCHOP": (1, 1, {**DMX, "net": 0, "subnet": 0, "universe": 0}),
    "lagCHOP": (1, 1, {"lag1": 0.2, "lag2": 0.2}),
    "mathCHOP": (1, 1, {"gain": 1.0, "fromrange1": 0.0, "fromrange2": 1.0, "torange1": 0.0, "torange2": 1.0}),
    "midiinmapCHOP": (0, 0, {}),
    "mouseinCHOP": (0, 0, {"output": ("aspect", "normal")}),
    "nullCHOP": (1, 1, {}),
    "selectCHOP": (0, 1, {"channames": "*"}),
    "boxSOP": (0, 0, {}),
    "boxPOP": (0, 0, {}),
    "torusPOP": (0, 0, {}),
    "pointgeneratorPOP": (0, 0, {"numpoints": 3, "createpointprim": True}),
    "dmxfixturePOP": (
        0,
        1,
        {
            **{"autolayout": True, "routingtable": REFERENCE, "net": 0, "subnet": 0, "universe": 0, "channel": 1},
            **{"changap": 0, "quantizeuni": ("off", "fixture", "component"), "dmxchan0attr": "P"},
            "dmxchan0valuetype": ("point", "primitive"),
            "dmxchan0valuesource": ("attribute", "constant"),
            "dmxchan0numcomps": ("1", "2", "3", "4"),
            "dmxchan0valueres": ("b8", "b16", "b24", "b32"),
        },
    ),
    "dmxoutPOP": (0, 1, {**DMX, "fixture0pop": REFERENCE}),
    "dmxmapDAT": (0, 0, {"dmxpop": REFERENCE}),
    "parameterexecuteDAT": (0, 0, {"op": REFERENCE, "pars": "", "onpulse": False, "valuechange": True}),
    "executeDAT": (0, 0, LANGUAGE),
    "tableDAT": (0, 0, {}),
    "textDAT": (0, 0, LANGUAGE),
    "webserverDAT": (0, 0, {"active": False, "port": 0, "callbacks": REFERENCE, "localaddress": ""}),
}

SOURCES = {"audiodeviceinCHOP": {"chan1": [0.25]}, "mouseinCHOP": {"tx": [0.5], "ty": [-0.5]}}
