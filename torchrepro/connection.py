"""HTTP to a service: the token, patience with a restart, and errors that name their cause."""

import os
import time
from collections.abc import Iterator
from typing import Any

import httpx2

from torchrepro.errors import ServiceError
from torchrepro_minify.contract.errors import BadInputError, quoted

_BAD_INPUT = (400, 413, 415, 422)
_PASSING = (502, 503, 504)
_CHECK_URL = "Check TORCHREPRO_URL, and that the service runs."


class Connection:
    def __init__(self, url: str | None, token: str | None, timeout: float, retry_for: float) -> None:
        self.url = _checked_url(url or os.environ.get("TORCHREPRO_URL", ""))
        token = (token or os.environ.get("TORCHREPRO_TOKEN", "")).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise BadInputError(
                "The token holds characters that no token has." if token else "No token is set.",
                "Set TORCHREPRO_TOKEN to the one that `torchrepro serve` printed, or that your operator gave you.",
            )
        self._http = httpx2.Client(base_url=self.url, headers={"Authorization": f"Bearer {token}"}, timeout=timeout)
        self._retry_for = retry_for
        self._has_answered = False

    def close(self) -> None:
        self._http.close()

    def request(self, method: str, path: str, **details: Any) -> httpx2.Response:
        """Requests that are safe to repeat are repeated while the service is away."""
        repeatable = method == "GET" or "Idempotency-Key" in details.get("headers", {})
        pauses = self._pauses()
        while True:
            try:
                response = self._http.request(method, path, **details)
            except httpx2.RequestError as error:
                # A wrong address is reported at once. Only a service that was there is waited for.
                if repeatable and self._has_answered and next(pauses, False):
                    continue
                reason = str(error) or type(error).__name__
                raise ServiceError(f"{self.url} does not answer: {reason}.", _CHECK_URL) from error
            self._has_answered = True
            if response.is_success:
                return response
            if not (repeatable and response.status_code in _PASSING and next(pauses, False)):
                raise self._refusal(response)

    def stream(self, path: str, last_id: str) -> Iterator[httpx2.ServerSentEvent]:
        """The events of one connection. It simply ends when the connection breaks."""
        try:
            with self._http.sse(path, headers={"Last-Event-ID": last_id}, max_event_size=None) as events:
                if events.response.is_success:
                    yield from events
        except httpx2.RequestError:
            return

    def _pauses(self) -> Iterator[bool]:
        """Sleep ever longer between tries, until patience runs out."""
        deadline, pause = time.monotonic() + self._retry_for, 0.25
        while time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(2 * pause, 5)
            yield True

    def foreign(self, status: int | None = None) -> ServiceError:
        answer = f"answered {status}, but not" if status else "does not answer"
        return ServiceError(f"{self.url} {answer} as this version of torchrepro does.", _CHECK_URL, status)

    def _refusal(self, response: httpx2.Response) -> Exception:
        status = response.status_code
        if response.has_redirect_location:
            # Following it would send the upload and the token to an address that the user never named.
            return ServiceError(f"{self.url} redirects to {quoted(response.headers['location'])}.", _CHECK_URL, status)
        try:
            cause, mend = (str(response.json()[key]) for key in ("cause", "mend"))
        except (ValueError, KeyError, TypeError):
            if status != 413:
                return self.foreign(status)
            cause, mend = "A proxy before the service refuses an upload of this size.", "Send less."
        if status == 401:
            mend = "Set TORCHREPRO_TOKEN to a token of this service."
        return BadInputError(cause, mend) if status in _BAD_INPUT else ServiceError(cause, mend, status)


def _checked_url(text: str) -> str:
    mend = "Set TORCHREPRO_URL to its address, such as http://127.0.0.1:8000."
    if not text.strip():
        raise BadInputError("No service is named.", f"{mend} `torchrepro run` and `minify(local=True)` need none.")
    try:
        url = httpx2.URL(text.strip())
    except httpx2.InvalidURL as error:
        raise BadInputError(f"{quoted(text)} is not a URL: {error}.", mend) from None
    if url.scheme not in ("http", "https") or not url.host:
        raise BadInputError(f"{quoted(text)} does not start with http:// or https:// and a host.", mend)
    # A pasted link may carry a secret, which must not reach messages.
    bare = str(url.copy_with(query=None, fragment=None, userinfo=b""))
    return bare.rstrip("/").removesuffix("/api/v1")
