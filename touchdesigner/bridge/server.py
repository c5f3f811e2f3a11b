"""Checks a request, and hands it to its route. It runs on TouchDesigner's main thread, so it never waits."""

import hashlib
import hmac
import json
from collections.abc import Callable
from typing import Any

import td

from . import batch, doctor, history, ledger
from .faults import shader_references
from .nodes import HOME

MAX_BODY_BYTES = 64 * 1024 * 1024

ROUTES: dict[str, Callable[..., object]] = {
    "hello": ledger.hello,
    "read": batch.read,
    "batch": batch.transact_once,
    "undo": history.undo,
    "regressions": history.regressions,
    "fingerprints": history.fingerprints,
    "doctor": doctor.examine,
    "doctor_start_loop": doctor.start_loop,
    "doctor_check_loop": doctor.check_loop,
    "pause": doctor.pause,
}


class Rejection(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def respond(request: dict[str, Any]) -> dict[str, Any]:
    try:
        handler, arguments = admit(request)
        shader_references.cache_clear()
        status, answer = 200, handler(**arguments)
    except Rejection as rejection:
        status, answer = rejection.status, {"error": str(rejection)}
    except Exception as error:
        status, answer = 500, {"error": f"{type(error).__name__}: {error}"}
    return {
        "statusCode": status,
        "statusReason": "OK" if status == 200 else "Error",
        "Content-Type": "application/json",
        "data": json.dumps(answer),
    }


def admit(request: dict[str, Any]) -> tuple[Callable[..., object], dict[str, Any]]:
    """The sender's address counts for nothing here, as a header can overwrite it."""
    settings = json.loads(td.op(f"{HOME}/settings").text)
    headers = {name.lower(): value for name, value in request.items()}
    if "origin" in headers:
        raise Rejection(403, "Requests from web pages are refused.")
    # A project holds only the token's hash, so sharing the project gives nothing away.
    token = str(headers.get("authorization", "")).removeprefix("Bearer ")
    if not hmac.compare_digest(hashlib.sha256(token.encode(errors="replace")).hexdigest(), settings["tokenHash"]):
        raise Rejection(401, "The bridge in this project was installed with another token.")
    if request.get("method") != "POST" or not str(headers.get("content-type")).startswith("application/json"):
        raise Rejection(415, "Only a POST of JSON is served.")
    if headers.get("belay-version") != settings["version"]:
        raise Rejection(409, "The bridge in this project is of another version than this Belay's.")
    data = request.get("data") or b""
    if len(data) > MAX_BODY_BYTES:
        raise Rejection(413, f"The request is over the limit of {MAX_BODY_BYTES >> 20} MB.")
    handler = ROUTES.get(str(request.get("uri")).removeprefix("/"))
    if handler is None:
        raise Rejection(404, "The bridge has no such route.")
    try:
        arguments = json.loads(data)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise Rejection(400, "The body is not a JSON object.")
    return handler, arguments
