"""The actions that have no inverse."""

from __future__ import annotations

import io
import os
import traceback
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import td

from . import pars
from .editor import Editor
from .faults import syntax_error
from .nodes import Refusal, find, tree
from .reads import timeline

MAX_WATCHED = 3000
MAX_OUTPUT_CHARS = 200_000


def pulse_param(editor: Editor, path: str, name: str) -> str:
    node = find(path)
    par = pars.find_par(node, name)
    if not (par.isPulse or par.isMomentary):
        raise Refusal(f"{name} is no pulse. Set it with td_set_params.")
    editor.touch(node)
    present = {each.id for each in tree(node)}
    editor.irreversible = True
    par.pulse()
    # An import fills a COMP. Unrecorded, what it brought would pass for a person's work.
    if node.valid:
        editor.adopt(*(each for each in tree(node) if each.id not in present))
    return f"Pulsed {name} of {path}."


def exec_python(editor: Editor, code: str) -> str:
    if error := syntax_error(code, "exec"):
        raise Refusal(f"The code doesn't parse, so none of it ran. Line {error.lineno}: {error.msg}.")
    present = tree(td.root)[1:]
    ids = {node.id for node in present}
    if len(present) > MAX_WATCHED:
        editor.remarks.append(f"Only {MAX_WATCHED} of the {len(present)} operators were checked after the script.")
    editor.watch_for_script(present[:MAX_WATCHED], are_new=False)
    editor.irreversible = True

    output = io.StringIO()
    scope: dict[str, Any] = {**vars(td), "td": td, "__name__": "__main__"}
    try:
        with redirect_stdout(output), redirect_stderr(output):
            exec(compile(code, "<script>", "exec", dont_inherit=True), scope)
    except BaseException as error:  # A script's sys.exit() must not reach TouchDesigner.
        trace = traceback.format_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
        said = (output.getvalue() + "".join(trace))[-MAX_OUTPUT_CHARS:]
        raise Refusal(f"The script failed. What it did before that stays.\n{said}") from error
    finally:
        editor.watch_for_script([node for node in tree(td.root)[1:] if node.id not in ids], are_new=True)
    result = f"result = {pars.plain(scope['result'])!r}" if "result" in scope else ""
    return (output.getvalue() + result)[:MAX_OUTPUT_CHARS] or "The script ran, and printed nothing."


def project_lifecycle(editor: Editor, save_as: str) -> str:
    file = os.path.join(td.project.folder, save_as)
    # Either would open a dialog, which stops TouchDesigner until someone clicks.
    if os.path.exists(file):
        raise Refusal(f"{file} exists already. Choose a new name.")
    if not os.path.isdir(os.path.dirname(file)):
        raise Refusal(f"There is no folder {os.path.dirname(file)}.")
    editor.irreversible = True
    if not td.project.save(file):
        raise Refusal(f"TouchDesigner did not save {file}.")
    return f"Saved {file}."


def timeline_set(editor: Editor, **wanted: float) -> dict[str, Any]:
    time = td.root.time
    for name in ("rate", "start", "end", "frame", "loop", "play"):
        if name in wanted:
            setattr(time, name, wanted[name])
    if "realtime" in wanted:
        td.project.realTime = wanted["realtime"]
    if "start" in wanted or "end" in wanted:
        time.rangeStart, time.rangeEnd = time.start, time.end
    return timeline()
