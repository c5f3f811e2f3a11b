"""Builds the COMP /belay. `belay td install` writes this file out with a call to `install` at its end."""

import json

import td


def install(payload: str) -> None:
    given = json.loads(payload)
    older = td.op("/belay")
    if older is not None:
        if td.op("/belay/settings") is None or td.op("/belay/webserver") is None:
            print("Belay was not installed: /belay is an operator of yours. Rename it, and paste the line again.")
            return
        td.op("/belay/webserver").par.active = False
        if td.op("/belay/chat") is not None:
            td.op("/belay/chat").module.stop()
        older.destroy()

    home = td.root.create("baseCOMP", "belay")
    home.nodeX, home.nodeY = -400, -200
    for at, (name, text) in enumerate({**given["modules"], "settings": json.dumps(given["settings"])}.items()):
        dat = home.create("parameterexecuteDAT" if name == "chat" else "textDAT", name)
        dat.text = text
        dat.nodeX, dat.nodeY = 160 * (at % 6), -120 * (1 + at // 6)

    page = home.appendCustomPage("Belay")
    page.appendPulse("Startchat", label="Start Chat")
    page.appendPulse("Stopchat", label="Stop Chat")
    buttons = td.op("/belay/chat").par
    buttons.op, buttons.pars, buttons.onpulse, buttons.valuechange = "/belay", "Startchat Stopchat", True, False

    server = home.create("webserverDAT", "webserver")
    server.par.callbacks = "callbacks"
    server.par.port = given["port"]
    if server.par["localaddress"] is not None:
        server.par.localaddress = "127.0.0.1"
    else:
        print(
            f"Warning: build {td.app.build} can't limit the bridge to this computer. It still demands Belay's token. "
            f"Block port {given['port']} in your firewall, or use build 2025.33060 or later."
        )
    server.par.active = True
    print(f"Belay's bridge is ready on port {given['port']}. Save the project to keep it.")
    print("To chat inside TouchDesigner, press Start Chat in the parameters of /belay.")
    home.openParameters()
