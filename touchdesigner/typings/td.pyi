# As much of TouchDesigner's `td` module as the bridge needs. What only one family of operators has is left untyped.
from enum import Enum
from typing import Any

class Sequence:
    name: str
    numBlocks: int

class Attribute:
    name: str
    size: int

class Par:
    name: str
    label: str
    style: str
    owner: OP
    val: Any
    expr: str | None
    bindExpr: str | None
    mode: Enum
    default: Any
    defaultExpr: str | None
    defaultMode: Enum
    menuNames: list[str] | None
    menuLabels: list[str] | None
    sequence: Sequence | None
    min: float
    max: float
    clampMin: bool
    clampMax: bool
    normMin: float
    normMax: float
    isDefault: bool
    isMenu: bool
    isMomentary: bool
    isNumber: bool
    isOP: bool
    isPulse: bool
    isString: bool
    isToggle: bool
    readOnly: bool
    page: Any
    def eval(self) -> Any: ...
    def pulse(self) -> None: ...

class Connector:
    index: int
    owner: OP
    connections: list[Connector]
    def connect(self, target: OP | Connector) -> None: ...
    def disconnect(self) -> None: ...

class OP:
    id: int
    name: str
    path: str
    OPType: str
    family: str
    valid: bool
    nodeX: int
    nodeY: int
    nodeWidth: int
    nodeHeight: int
    viewer: bool
    text: str
    dock: OP | None
    docked: list[OP]
    children: list[OP]
    allowCooking: bool
    inputConnectors: list[Connector]
    outputConnectors: list[Connector]
    def parent(self) -> OP: ...
    def pars(self, pattern: str = ...) -> list[Par]: ...
    def cook(self, force: bool = ...) -> None: ...
    def errors(self) -> str: ...
    def warnings(self) -> str: ...
    def scriptErrors(self) -> str: ...
    def create(self, opType: str, name: str = ...) -> OP: ...
    def copy(self, source: OP, name: str | None = ..., includeDocked: bool = ...) -> OP: ...
    def findChildren(self, *, maxDepth: int | None = ..., includeUtility: bool = ...) -> list[OP]: ...
    def loadByteArray(self, data: bytearray) -> OP: ...
    def destroy(self) -> None: ...
    def __getattr__(self, name: str) -> Any: ...

class Undo:
    undoStack: list[str]
    def startBlock(self, name: str) -> None: ...
    def endBlock(self) -> None: ...
    def undo(self) -> None: ...
    def addCallback(self, callback: Any, info: Any = ...) -> None: ...

class UI:
    undo: Undo
    panes: Any
    status: str

root: OP
ui: UI
absTime: Any
app: Any
op: Any
project: Any
families: dict[str, list[type]]

def passive(node: OP) -> OP: ...
def run(script: str, *, delayMilliSeconds: int, delayRef: OP) -> Any: ...
