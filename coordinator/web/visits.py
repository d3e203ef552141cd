"""Who may see the page: a caller with a live token, or a browser that signed in with one."""

from contextlib import suppress

from cryptography.fernet import Fernet, InvalidToken
from starlette.requests import Request
from starlette.responses import Response

from veilboost.coordinator.access import Access
from veilboost.services.errors import ServiceError
from veilboost.services.tokens import Tokens

VISIT_SECONDS = 12 * 3600
_COOKIE = "veilboost_visit"


class Visits:
    """The cookie holds the token, sealed with a key that ends with this process.

    So revoking the token ends the visit, and the cookie, which a browser also sends to other ports of the
    host, is of no use for the API.
    """

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._seal = Fernet(Fernet.generate_key())

    def access_of(self, token: str) -> Access | None:
        return self._checked(f"Bearer {token}")

    def admitted(self, request: Request) -> Access | None:
        with suppress(InvalidToken):
            sealed = request.cookies.get(_COOKIE, "").encode()
            if access := self.access_of(self._seal.decrypt(sealed, VISIT_SECONDS).decode()):
                return access
        return self._checked(request.headers.get("authorization", ""))

    def begin(self, token: str, request: Request, response: Response) -> None:
        secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
        sealed = self._seal.encrypt(token.encode()).decode()
        response.set_cookie(_COOKIE, sealed, secure=secure, httponly=True, samesite="strict")

    def end(self, response: Response) -> None:
        response.delete_cookie(_COOKIE)

    def _checked(self, authorization: str) -> Access | None:
        try:
            return Access(self._tokens.check(authorization))
        except ServiceError:
            return None
