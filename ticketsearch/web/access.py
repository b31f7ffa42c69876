"""Authentication, and validation of the Host and Origin headers."""

import hmac
import ipaddress
import os
import re
import secrets
from collections.abc import Sequence
from typing import Literal, Self

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import Scope

from ticketsearch.errors import InputError
from ticketsearch.settings import get_setting
from ticketsearch.web import peer_credentials
from ticketsearch.web.error_handlers import ApiError

type Role = Literal["search", "write"]

_TOKEN_PATTERN = re.compile(r"[!-~]{16,500}")
_AUTHORITY_PATTERN = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_ORIGIN_PATTERN = re.compile(r"https?://[\w.-]+(?::\d{1,5})?", re.ASCII | re.IGNORECASE)
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_TOKEN_SETTINGS = "TICKETSEARCH_SEARCH_TOKEN and TICKETSEARCH_WRITE_TOKEN"
_TOKENS_REQUIRED = (
    f"To serve other machines, set both {_TOKEN_SETTINGS}; `openssl rand -hex 24` generates one."
)


class AccessPolicy:
    """Decides which requests are accepted.

    Without tokens, only the user who runs the server is, with the write role. Where the system does not
    report the owner of a connection, that user must send `generated_token`.

    Args:
        search_token: The bearer token of the role "search".
        write_token: The bearer token of the role "write".
        allowed_hosts: The accepted values of the Host header, besides loopback names. If empty while
            tokens are set, any host is accepted: a DNS-rebinding page has no token to send.
        frame_origins: The origins whose pages may embed the panel.

    Raises:
        InputError: A token, host or origin is malformed, or only one token is given.
    """

    def __init__(
        self,
        search_token: str | None = None,
        write_token: str | None = None,
        allowed_hosts: Sequence[str] = (),
        frame_origins: Sequence[str] = (),
    ) -> None:
        self._tokens: dict[Role, bytes] = {}
        self.generated_token: str | None = None
        if search_token and write_token:
            if not (_TOKEN_PATTERN.fullmatch(search_token) and _TOKEN_PATTERN.fullmatch(write_token)):
                raise InputError(f"{_TOKEN_SETTINGS} must be 16 to 500 ASCII characters, without spaces.")
            if search_token == write_token:
                raise InputError(f"{_TOKEN_SETTINGS} must differ.")
            self._tokens = {"search": search_token.encode(), "write": write_token.encode()}
        elif search_token or write_token or allowed_hosts:
            raise InputError(_TOKENS_REQUIRED)
        elif not peer_credentials.can_identify_peers():
            self.generated_token = secrets.token_hex(24)
            self._tokens = {"write": self.generated_token.encode()}
        for host in allowed_hosts:
            if not _parse_hostname(host):
                raise InputError(
                    f"--allow-host must be a bare name or address, such as tickets.example.com; got {host!r}."
                )
        self._allowed_hosts = {_parse_hostname(host) for host in allowed_hosts}
        self.frame_origins = [origin.removesuffix("/") for origin in frame_origins]
        for origin in self.frame_origins:
            if not _ORIGIN_PATTERN.fullmatch(origin):
                raise InputError(
                    f"--allow-frame must be an origin, such as https://helpdesk.example.com; got {origin!r}."
                )

    @classmethod
    def from_settings(
        cls, bind_address: str, allowed_hosts: Sequence[str] = (), frame_origins: Sequence[str] = ()
    ) -> Self:
        """Return the policy of a server listening on `bind_address`, with the tokens from the settings.

        Raises:
            InputError: The settings are invalid, or `bind_address` is not loopback and no tokens are set.
        """
        policy = cls(get_setting("SEARCH_TOKEN"), get_setting("WRITE_TOKEN"), allowed_hosts, frame_origins)
        if not policy.has_tokens and not _is_loopback(bind_address):
            raise InputError(_TOKENS_REQUIRED)
        return policy

    @property
    def has_tokens(self) -> bool:
        """Whether the operator has configured tokens."""
        return "search" in self._tokens

    def check_host(self, headers: Headers) -> None:
        """Raise HTTPException if the Host header is not allowed, or a proxy is used without tokens."""
        hostname = _parse_hostname(headers.get("host", ""))
        allows_any_host = self.has_tokens and not self._allowed_hosts
        if not (_is_loopback(hostname) or hostname in self._allowed_hosts or allows_any_host):
            raise HTTPException(400, "The Host header is not allowed; see `serve --allow-host`.")
        # Through a local proxy, remote clients connect from loopback.
        if not self.has_tokens and any(header in headers for header in _PROXY_HEADERS):
            raise HTTPException(403, f"Behind a proxy this server requires {_TOKEN_SETTINGS}.")

    def check_origin(self, headers: Headers) -> None:
        """Raise HTTPException for a cross-origin request."""
        origin = headers.get("origin")
        authority = (origin or "").partition("://")[2].lower()
        is_same_origin = (
            origin is None
            or authority == headers.get("host", "").lower()
            or _parse_hostname(authority) in self._allowed_hosts
        )
        if not is_same_origin or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise HTTPException(403, "Cross-origin requests are rejected; see `serve --allow-host`.")

    def authenticate_request(self, scope: Scope) -> Role:
        """Return the caller's role. Raise HTTPException 401 for an invalid token, 403 for another user."""
        if not self._tokens:
            if peer_credentials.get_peer_uid(scope["client"], scope["server"]) == os.geteuid():
                return "write"
            message = f"This server accepts only the user who started it; to share it, set {_TOKEN_SETTINGS}."
            raise ApiError(403, "other_user", message)
        scheme, _, credentials = Headers(scope=scope).get("authorization", "").partition(" ")
        for role, token in self._tokens.items():
            if scheme.lower() == "bearer" and hmac.compare_digest(credentials.strip().encode(), token):
                return role
        message = "Send a valid token in the header `Authorization: Bearer TOKEN`."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def _parse_hostname(authority: str) -> str:
    """Return the host of `authority` without its port, or "" if it is malformed."""
    match = _AUTHORITY_PATTERN.fullmatch(authority.lower())
    return (match[1] or match[2]) if match else ""


def _is_loopback(hostname: str) -> bool:
    try:
        return hostname == "localhost" or ipaddress.ip_address(hostname).is_loopback
    except ValueError:
        return False
