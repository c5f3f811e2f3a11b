"""The buttons on /belay, which start Belay's server and show its chat. This is the text of a Parameter Execute DAT."""

from __future__ import annotations

import atexit
import json
import os
import subprocess
import threading
from pathlib import Path

import td

# /sys isn't saved with the project, so neither is the panel's address, which holds the server's token.
PANEL = "/sys/belay_chat"
POLL_MS = 100


class Server:
    """`belay serve`, in a process of its own. Waiting for it on the main thread would freeze TouchDesigner."""

    def __init__(self) -> None:
        home = Path(json.loads(td.op("/belay/settings").text)["home"]).expanduser()
        command = json.loads((home / "touchdesigner" / "launch.json").read_text(encoding="utf-8"))
        self.log = home / "touchdesigner" / "serve.log"
        self.link = ""
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "serve", "--target", "touchdesigner", "--port", "0"],
                cwd=td.project.folder,
                env={
                    **os.environ,
                    "BELAY_HOME": str(home),
                    "BELAY_TD_PORT": str(td.op("/belay/webserver").par.port.eval()),
                },
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        atexit.register(self.process.terminate)
        threading.Thread(target=self._read_link, daemon=True).start()

    def _read_link(self) -> None:
        for line in self.process.stdout or []:
            self.link = line.decode().strip()


_server: Server | None = None


def onPulse(par: td.Par) -> None:
    if par.name == "Startchat":
        start()
    elif par.name == "Stopchat":
        stop()


def start() -> None:
    global _server
    if _server is None or _server.process.poll() is not None:
        stop()
        try:
            _server = Server()
        except (OSError, ValueError) as error:
            _report(f"Belay could not start: {error}. Run `belay td install` on this computer, and paste its line.")
            return
    show_when_ready()


def stop() -> None:
    global _server
    if _server is not None:
        _server.process.terminate()
        _server = None
    if (panel := td.op(PANEL)) is not None:
        panel.destroy()


def show_when_ready() -> None:
    if _server is None:
        return
    if _server.process.poll() is not None:
        _report(f"Belay stopped: {_server.log.read_text(encoding='utf-8', errors='replace').strip()}")
    elif _server.link:
        _show(_server.link)
    else:
        td.ui.status = "Belay is starting."
        td.run("op('/belay/chat').module.show_when_ready()", delayMilliSeconds=POLL_MS, delayRef=td.op.TDResources)


def browser_file() -> Path:
    """The palette's browser, which passes the mouse and the keyboard on to a Web Render TOP."""
    return Path(td.app.paletteFolder) / "Tools" / "webBrowser.tox"


def load_browser(holder: td.OP) -> td.OP:
    """A palette file wraps its component in a COMP that also holds an icon."""
    loaded: td.OP = holder.loadTox(browser_file().as_posix())
    return next(each for each in [loaded, *loaded.children] if each.par["Address"] is not None)


def _show(link: str) -> None:
    if not browser_file().is_file():
        _report(f"The palette has no {browser_file()}. In a terminal, run: belay serve --target touchdesigner")
        return
    holder = td.op(PANEL)
    if holder is None:
        holder = td.op("/sys").create("baseCOMP", "belay_chat")
        browser = load_browser(holder)
        browser.par.Address = link
        holder.store("browser", browser.path)
    td.op(holder.fetch("browser")).openViewer(unique=True, borders=True)
    td.ui.status = "Belay's chat is open."


def _report(message: str) -> None:
    td.ui.status = message
    print(message)
