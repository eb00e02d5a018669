"""Who may read, and who may act.

A browser sends a host's cookies to all its ports, and so to Dagit and to any other local server. The login
therefore leads to a random path, and its cookie is valid only below that. Acting takes the path, the cookie,
the form's token and the desk's own origin.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from secrets import compare_digest, token_urlsafe

from fastapi import HTTPException, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
    "connect-src 'self'; base-uri 'none'"
)
HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
COOKIE = "agency_desk"
MAX_FORM_BYTES = 32_000
LOG_IN = "Open the desk's address as agency up printed it; each start makes a new one."
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_INSIDE = "/in/"
_random = partial(token_urlsafe, 24)


def _same(given: object, secret: str) -> bool:
    return isinstance(given, str) and compare_digest(given.encode(errors="replace"), secret.encode())


def host_name(request: Request) -> str:
    host = request.headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    return name if port.isdigit() else host


@dataclass(frozen=True, repr=False)
class Auth:
    host: str
    """The name that the desk answers to, besides those of loopback."""
    login: str = field(default_factory=_random)
    path: str = field(default_factory=partial(token_urlsafe, 12))
    cookie: str = field(default_factory=_random)
    form_token: str = field(default_factory=_random)

    async def admit(self, request: Request, serve: Callable[[Request], Awaitable[Response]]) -> Response:
        """Runs before every route, and takes the login's path off the address."""
        response: Response
        if host_name(request) not in (*_LOOPBACK, self.host):
            response = PlainTextResponse("The desk answers only at the address that agency up printed.", 421)
        else:
            request.state.base = ""
            if request.scope["path"].startswith(_INSIDE):
                path, _, rest = request.scope["path"].removeprefix(_INSIDE).partition("/")
                request.scope["path"] = f"/{rest}"
                if _same(path, self.path) and _same(request.cookies.get(COOKIE), self.cookie):
                    request.state.base = _INSIDE + self.path
            response = await serve(request)
        response.headers.update(HEADERS)
        return response

    def log_in(self, key: str) -> Response:
        if not _same(key, self.login):
            raise HTTPException(403, f"That login is not this start's. {LOG_IN}")
        response = RedirectResponse(inside := f"{_INSIDE}{self.path}/", 303)
        response.set_cookie(COOKIE, self.cookie, path=inside, httponly=True, samesite="strict")
        return response

    async def check_action(self, request: Request) -> None:
        """Runs for every route, so that none can forget it. Leaves the form in the request's state."""
        if request.method == "GET":
            return
        if not request.state.base:
            raise HTTPException(403, f"Nothing was done, as you are not logged in. {LOG_IN}")
        if request.headers.get("origin") != f"http://{request.headers['host']}":
            raise HTTPException(403, "Nothing was done: the request did not come from the desk's own page.")
        size = request.headers.get("content-length", "")
        if "transfer-encoding" in request.headers or not size.isdecimal() or int(size) > MAX_FORM_BYTES:
            raise HTTPException(413, f"Nothing was done: a form may hold {MAX_FORM_BYTES:,} bytes. Shorten the text.")
        request.state.form = await request.form(max_files=0)
        if not _same(request.state.form.get("token"), self.form_token):
            raise HTTPException(403, "Nothing was done: the form is out of date. Reload its page, and try again.")
