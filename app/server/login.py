"""The dashboard's login: the token is typed once and exchanged for a signed cookie."""

import hmac
from html import escape
from urllib.parse import parse_qsl, quote

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

LOGIN_PATH, LOGOUT_PATH = "/login", "/logout"
COOKIE = "coalmine_login"
LOGIN_SECONDS = 30 * 24 * 3600
MAX_FORM_BYTES = 64 * 1024

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>Log in to Coalmine</title>
<style>
  body {{ font: 1rem/1.5 system-ui, sans-serif; max-width: 22rem; margin: 20vh auto 0; padding: 0 1rem }}
  input, button {{ font: inherit; box-sizing: border-box; width: 100%; padding: .5rem; margin: .4rem 0 }}
  [role=alert] {{ font-weight: 600 }}
</style>
<h1>Coalmine</h1>
<form method="post" action="{action}">
  <label for="token">Token (the server's <code>COALMINE_TOKEN</code>)</label>
  <input id="token" name="token" type="password" autocomplete="current-password" required autofocus>
  <input name="next" type="hidden" value="{target}">
  <button>Log in</button>
  <p role="alert">{problem}</p>
</form>
</html>
"""


def show_login_form(request: Request) -> Response:
    """Return the login form in place of the page that was asked for. Logging in leads back to that page."""
    path = request.scope["path"]
    query = request.scope["query_string"].decode("latin-1")
    return _render_form(quote(path) + (f"?{query}" if query else ""))


async def log_in(request: Request, token: str, now: float) -> Response:
    """Check the posted token. Set the cookie and redirect if it is right, or else show the form again."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM_BYTES:
            return JSONResponse({"error": "the login form is too large"}, 413)
    form = dict(parse_qsl(body.decode(errors="replace")))
    target = "/" + form.get("next", "").lstrip("/")  # never another site
    if not hmac.compare_digest(form.get("token", "").strip().encode(), token.encode()):
        return _render_form(target, "That is not the token.")
    response = RedirectResponse("/" if target in (LOGIN_PATH, LOGOUT_PATH) else target, 303)
    response.set_cookie(
        COOKIE,
        _sign(str(int(now) + LOGIN_SECONDS), token),
        max_age=LOGIN_SECONDS,
        httponly=True,
        samesite="lax",  # "strict" would ask again on every link from a chat
        secure=request.headers.get("origin", "").startswith("https:"),  # the scheme before any proxy
    )
    return response


def log_out() -> Response:
    """Remove the browser's cookie, and lead to the login form."""
    response = RedirectResponse("/", 303)
    response.delete_cookie(COOKIE, httponly=True)
    return response


def is_logged_in(request: HTTPConnection, token: str, now: float) -> bool:
    """Return whether the request has a login cookie that this token signed and that has not expired."""
    cookie = request.cookies.get(COOKIE, "")
    expiry = cookie.partition(".")[0]
    return hmac.compare_digest(cookie.encode(), _sign(expiry, token).encode()) and now < int(expiry)


def _sign(expiry: str, token: str) -> str:
    """Return the expiry with its signature.

    The token is the key, so that a login outlives a restart and ends when the token is changed.
    """
    signature = hmac.digest(token.encode(), f"login until {expiry}".encode(), "sha256")
    return f"{expiry}.{signature.hex()}"


def _render_form(target: str, problem: str = "") -> Response:
    page = PAGE.format(action=LOGIN_PATH, target=escape(target), problem=problem)
    return HTMLResponse(page, 401, {"WWW-Authenticate": "Bearer", "Cache-Control": "no-store"})
