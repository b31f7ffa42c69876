"""Access checks and size limits for requests, and security headers for responses."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ticketsearch.web import error_handlers
from ticketsearch.web.access import AccessPolicy

MAX_BODY_BYTES = 4_000_000
MAX_TICKETS_BODY_BYTES = 32_000_000
PANEL_PATH = "/panel.html"
METRICS_PATH = "/metrics"

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors {frame_ancestors}; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_SECURITY_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class SecurityMiddleware:
    """ASGI middleware that checks a request before its body is read, and sets `request.state.role`."""

    def __init__(self, app: ASGIApp, access_policy: AccessPolicy) -> None:
        self.app, self.access_policy = app, access_policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        is_api = scope["path"].startswith("/api/") or scope["path"] == METRICS_PATH
        frame_origins = self.access_policy.frame_origins if scope["path"] == PANEL_PATH else []
        policy = _CONTENT_SECURITY_POLICY.format(frame_ancestors=" ".join(frame_origins) or "'none'")
        response_started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal response_started
            if message["type"] == "http.response.start":
                response_started = True
                message["headers"] = [
                    *message["headers"],
                    *_SECURITY_HEADERS,
                    (b"content-security-policy", policy.encode()),
                    (b"cache-control", b"no-store" if is_api else b"no-cache"),
                ]
            await send(message)

        try:
            headers = Headers(scope=scope)
            self.access_policy.check_host(headers)
            if is_api:
                receive = self._check_api_request(scope, headers, receive)
            await self.app(scope, receive, send_with_headers)
        except Exception as error:
            if response_started:
                raise
            await error_handlers.build_error_response(error)(scope, receive, send_with_headers)

    def _check_api_request(self, scope: Scope, headers: Headers, receive: Receive) -> Receive:
        """Authorize an API request, and return a `receive` that enforces the body size limit."""
        self.access_policy.check_origin(headers)
        if scope["path"] == "/api/health":
            return receive
        role = scope.setdefault("state", {})["role"] = self.access_policy.authenticate_request(scope)
        modifies_tickets = scope["path"].startswith("/api/tickets") and scope["method"] != "GET"
        if modifies_tickets and role != "write":
            raise HTTPException(403, "Saving and deleting tickets requires the write token.")
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] in ("POST", "PUT") and media_type != "application/json":
            raise HTTPException(415, "Send JSON, with the header `Content-Type: application/json`.")

        max_bytes, received_bytes = MAX_TICKETS_BODY_BYTES if modifies_tickets else MAX_BODY_BYTES, 0
        too_large_error = HTTPException(413, f"The request is larger than {max_bytes // 10**6} MB.")
        if int(headers.get("content-length", 0)) > max_bytes:
            raise too_large_error

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            if (received_bytes := received_bytes + len(message.get("body", b""))) > max_bytes:
                raise too_large_error
            return message

        return receive_within_limit
