"""Who may use the gateway."""

import hmac

import msgspec
from aiohttp import web

from edge_tuner.schema.endpoints import is_loopback


def error_response(status: int, message: str, **headers: str) -> web.Response:
    """In the form that OpenAI's clients read."""
    kind = "invalid_request_error" if status < 429 else "server_error"
    body = msgspec.json.encode({"error": {"message": message, "type": kind, "code": status}})
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return web.Response(status=status, body=body, content_type="application/json", headers=named)


def refusal(request: web.BaseRequest, api_key: str) -> web.Response | None:
    if api_key:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        right = hmac.compare_digest(given.strip().encode(errors="replace"), api_key.encode())
        if request.path == "/health" or (right and scheme.lower() == "bearer"):
            return None
        return error_response(401, "This gateway needs its API key.", WWW_Authenticate="Bearer")
    # Without a key, a web page could reach it: directly, or by a name that it has pointed at this machine.
    urls = {
        "Host": f"//{request.headers.get('Host', 'localhost')}",
        "Origin": request.headers.get("Origin", "//localhost"),
    }
    if foreign := next((header for header, url in urls.items() if not is_loopback(url)), None):
        return error_response(
            403, f"This {foreign} is not this machine. Give the gateway an API key to allow it."
        )
    return None
