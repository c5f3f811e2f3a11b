"""A stand-in for TouchDesigner, written from its documentation, for tests only.

It has one main thread, a Textport (a JSON string of Python on each line of stdin, answered on stdout), and a web server
on a free port, which hands requests to the callbacks of whichever Web Server DAT is active on that port.
"""

import io
import json
import os
import queue
import sys
import threading
import traceback
from concurrent.futures import Future
from contextlib import contextmanager, redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import ModuleType, SimpleNamespace

from catalogue import TYPES
from cooking import DEVICE_COOKS, Passive
from operators import OP
from pictures import picture
from undo import UNDO

STDOUT = sys.stdout
MAIN_THREAD = queue.Queue()
# `holds` says of a route whether its next request is held "before" or "after" the bridge has seen it.
sim = SimpleNamespace(requests=[], frozen=False, holds={}, held=[], answers_while_paused=True, saved=[])
sim.device_cooks = DEVICE_COOKS


def save(path):
    sim.saved.append(path)
    open(path, "w").close()
    return True


def run(script, delayMilliSeconds, delayRef):
    threading.Timer(delayMilliSeconds / 1000, lambda: MAIN_THREAD.put(lambda: exec(script, dict(vars(td))))).start()


def op(path, includeUtility=False):
    return td.root.op(path, includeUtility)


def frame():
    """Cooks only what a viewer in an open network editor, or an always-cooking Cache TOP, pulls."""
    td.absTime.frame += 1
    shown = [node for pane in td.ui.panes for node in pane.owner.children if node.viewer]
    caches = [node for node in td.root.findChildren() if node.OPType == "cacheTOP" and node.par.alwayscook.eval()]
    pulled = list(dict.fromkeys(each for node in shown + caches for each in node.upstream()))
    for node in pulled:
        node.cook_alone()
    for node in pulled:
        if node.OPType == "feedbackTOP" and node.par.top.eval():
            node.last_frame = picture(node.par.top.eval())


def play(frames):
    """Lets time pass. Otherwise there is one frame before each request, and `absTime.seconds` stands still."""
    for _ in range(frames):
        td.absTime.seconds += 1 / 60
        frame()


class Panes(list):
    current = None


td = sys.modules["td"] = ModuleType("td")
td.root = OP(None, "baseCOMP", "")
td.root.time = SimpleNamespace(play=True, frame=1.0, seconds=0.0, rate=60.0, start=1.0, end=600.0, loop=True)
op.TDResources = td.root.create("baseCOMP", "sys")
td.op, td.run, td.ui, td.absTime = op, run, SimpleNamespace(undo=UNDO), SimpleNamespace(seconds=1.0, frame=60)
td.passive = Passive
td.app = SimpleNamespace(
    paletteFolder=os.path.abspath("Palette"),
    product="TouchDesigner",
    build="2025.33070",
    version="099",
    osName="Simulator",
)
td.project = SimpleNamespace(name="show.toe", folder=os.getcwd(), save=save, realTime=True)
td.families = {
    family: [type(name, (), {}) for name in TYPES if name.endswith(family)]
    for family in ("COMP", "TOP", "CHOP", "POP", "SOP", "DAT")
}
editor = SimpleNamespace(id=1, type=SimpleNamespace(name="NETWORKEDITOR"), owner=td.root.create("baseCOMP", "project1"))
td.ui.panes = Panes([editor])
# A floating Textport, which isn't among the panes.
td.ui.panes.current = SimpleNamespace(id=2, type=SimpleNamespace(name="TEXTPORT"), owner=td.root)
os.makedirs("Palette/Tools")
open("Palette/Tools/webBrowser.tox", "w").close()
midi = td.root.create("baseCOMP", "local").create("baseCOMP", "midi")
for table in ("midi_inputs", "midi_outputs", "device"):
    midi.create("tableDAT", table)


def serve(request, reply):
    sim.requests.append(request["uri"])
    if td.root.time.play and not sim.frozen:
        frame()
    is_held = sim.holds.pop(request["uri"], None)
    if is_held == "before" or sim.frozen or not (td.root.time.play or sim.answers_while_paused):
        sim.held.append(lambda: reply.set_result(call_back(request)))
    elif is_held == "after":
        response = call_back(request)
        sim.held.append(lambda: reply.set_result(response))
    else:
        reply.set_result(call_back(request))


def call_back(request):
    response = {"statusCode": 404, "statusReason": "Not Found", "data": ""}
    try:
        for dat in td.root.findChildren():
            if dat.OPType == "webserverDAT" and dat.par.active.val and dat.par.port.val == server.server_port:
                return dat.par.callbacks.eval().module.onHTTPRequest(dat, request, response)
    except Exception:
        traceback.print_exc()
    finally:
        # A block doesn't outlive its callback.
        UNDO.close()
    return response


def thaw():
    """Requests that came while it was frozen still run, whether or not anyone waits for them."""
    sim.frozen = False
    while sim.held:
        sim.held.pop(0)()


@contextmanager
def by_hand(name):
    UNDO.startBlock(name)
    yield
    UNDO.endBlock()


def network():
    """Everything under /project1, read without the bridge."""
    return {
        node.path: {
            "type": node.OPType,
            "inputs": [wire.name for wire in node.wires if wire],
            "pars": {par.name: shown(par) for par in node.pars() if is_listed(par)},
            "text": node.table if node.isTable else node.text,
            "dock": node.dock and node.dock.name,
            "bypass": node.bypass,
        }
        for node in op("/project1").findChildren(includeUtility=True)
    }


def is_listed(par):
    return par.name != "pageindex" and (not par.isDefault or par.page)


def shown(par):
    return {"CONSTANT": par.val, "EXPRESSION": {"expr": par.expr}, "BIND": {"bind": par.bindExpr}}[par.mode.name]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        request = {"method": self.command, "uri": self.path, "clientAddress": "127.0.0.1", **self.headers, "data": data}
        reply = Future()
        MAIN_THREAD.put(lambda: serve(request, reply))
        response = reply.result()
        body = response.pop("data").encode()
        self.send_response(response.pop("statusCode"), response.pop("statusReason"))
        for name, value in {**response, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def say(answer):
    print(json.dumps(answer), file=STDOUT, flush=True)


def textport(code, scope):
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            exec(code, scope)
        say({"result": scope.pop("result", None), "printed": printed.getvalue()})
    except Exception:
        say({"error": traceback.format_exc()})


def listen_to_textport():
    scope = {**vars(td), "sim": sim, "thaw": thaw, "by_hand": by_hand, "network": network, "TYPES": TYPES, "play": play}
    for line in sys.stdin:
        MAIN_THREAD.put(lambda line=line: textport(json.loads(line), scope))
    os._exit(0)


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
# A client that has given up is no error of the simulator's.
server.handle_error = lambda *_: None
threading.Thread(target=server.serve_forever, daemon=True).start()
threading.Thread(target=listen_to_textport, daemon=True).start()
say({"result": server.server_port})
while True:
    MAIN_THREAD.get()()
