"""Requests to Zenodo that keep to its rate limits and are retried after temporary failures."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from threading import Event, Lock
from typing import TypeVar
from urllib.parse import urljoin, urlsplit

import requests
from urllib3.exceptions import InvalidHeader, MaxRetryError
from urllib3.util import Retry

from undula.model.errors import InputError, UndulaError

ZENODO = "https://zenodo.org"

_ATTEMPTS = 6
_RETRY = Retry(_ATTEMPTS - 1, backoff_factor=1, status_forcelist=[408, 429, *range(500, 600)])
_TIMEOUT_S = (15, 90)
_MAX_WAIT_S = 3600
# Requests and seconds: the lower of the published limits for guests.
_LIMITS = ((60, 60), (2000, 3600))
_SEARCH_LIMIT = (30, 60)

Result = TypeVar("Result")


class TemporaryError(Exception):
    """A failure that is worth another attempt."""


class Unreachable(InputError):
    """Every attempt failed."""


class Stopped(Exception):
    """The caller no longer wants the result."""


class Clock:
    """The time, and waiting that can be interrupted."""

    def now_s(self) -> float:
        """Return the seconds since 1970, in which Zenodo says when a limit ends."""
        return time.time()

    def wait(self, seconds: float, stop: Event) -> None:
        """Sleep, unless `stop` is set meanwhile."""
        end_s = time.monotonic() + seconds
        # In short steps, as Windows would not deliver Ctrl-C during a long one.
        while time.monotonic() < end_s and not stop.is_set():
            stop.wait(min(end_s - time.monotonic(), 0.5))


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> str | None:
        """Stay on the server that the user chose, wherever a reply points."""
        target = super().get_redirect_target(resp)
        with suppress(ValueError):
            if target and urlsplit(urljoin(resp.url, target))[:2] == urlsplit(resp.url)[:2]:
                return target
        return None


class _RateLimiter:
    """Delays the requests to one server."""

    def __init__(self) -> None:
        self.clock, self._lock = Clock(), Lock()
        self._requests: deque[float] = deque(maxlen=max(count for count, _ in _LIMITS))
        self._searches: deque[float] = deque(maxlen=_SEARCH_LIMIT[0])
        self._blocked_until_s = 0.0

    def block(self, headers: Mapping[str, str]) -> None:
        """Send nothing until the time that a reply names."""
        now_s, waits_s = self.clock.now_s(), []
        with suppress(KeyError, InvalidHeader):
            waits_s.append(_RETRY.parse_retry_after(headers["Retry-After"]))
        with suppress(KeyError, ValueError):
            waits_s.append(float(headers["X-RateLimit-Reset"]) - now_s)
        # A time in the past means that the two clocks disagree. A minute ends the usual limit.
        wait_s = max((each + 1 for each in waits_s if each > -1), default=60)
        self._blocked_until_s = max(self._blocked_until_s, now_s + min(wait_s, _MAX_WAIT_S))

    def acquire(self, stop: Event, on_wait: Callable[[str], None], *, is_search: bool) -> None:
        """Return when one more request keeps within every limit."""
        limits = [(self._requests, *limit) for limit in _LIMITS]
        if is_search:
            limits.append((self._searches, *_SEARCH_LIMIT))
        with self._lock:
            while not stop.is_set():
                now_s = self.clock.now_s()
                free_s = [log[-n] + span_s + 1 for log, n, span_s in limits if len(log) >= n]
                wait_s = max([self._blocked_until_s, *free_s]) - now_s
                if wait_s <= 0:
                    self._requests.append(now_s)
                    if is_search:
                        self._searches.append(now_s)
                    return
                if wait_s > 70 or (wait_s > 5 and self._blocked_until_s > now_s):
                    on_wait(f"Waiting {wait_s:.0f} s for the server's rate limit.")
                self.clock.wait(wait_s, stop)
        raise Stopped


# The limits apply to all of this computer's requests, whichever search or download makes them.
_LIMITERS: defaultdict[str, _RateLimiter] = defaultdict(_RateLimiter)


class Connection:
    """One server, shared by threads. `on_wait` is told of long pauses, on the waiting thread."""

    def __init__(
        self, server: str | None, *, token: str | None, on_wait: Callable[[str], None]
    ) -> None:
        self.server = (server or ZENODO).rstrip("/")
        if not self.server.startswith(("http://", "https://")):
            raise UndulaError(f"--server is {server!r}; give an address such as {ZENODO}.")
        self.token, self.stop = token or token_for(self.server), Event()
        if self.token and not (self.token.isascii() and self.token.isprintable()):
            raise UndulaError("The Zenodo token has invalid characters; copy it again.")
        self._on_wait, self._limiter = on_wait, _LIMITERS[self.server]
        self.session = _Session()
        self.session.headers["User-Agent"] = "undula"
        if self.token:
            self.session.headers["Authorization"] = f"Bearer {self.token}"

    def with_retries(self, attempt: Callable[[], Result], source: object) -> Result:
        """Return what `attempt` returns, trying again after ever longer pauses."""
        # The session's adapter would neither pace its retries nor repeat a reply that breaks off.
        retry = _RETRY
        while True:
            try:
                return attempt()
            except TemporaryError as error:
                cause = str(error)
            except requests.RequestException as error:
                cause = f"the connection failed ({type(error).__name__})"
            try:
                retry = retry.increment()
            except MaxRetryError:
                remedy = "Check the network, and give the same command again to continue"
                raise Unreachable(source, f"{cause}, {_ATTEMPTS} times in a row", remedy) from None
            self._limiter.clock.wait(retry.get_backoff_time(), self.stop)

    def get(
        self, path: str, headers: Mapping[str, str], search: Mapping[str, str | int] | None = None
    ) -> requests.Response:
        """Send one request, when the limits allow. The caller reads the reply and closes it."""
        self._limiter.acquire(self.stop, self._on_wait, is_search=search is not None)
        reply = self.session.get(
            self.server + path, params=search, headers=headers, stream=True, timeout=_TIMEOUT_S
        )
        if reply.status_code == 429 or reply.headers.get("X-RateLimit-Remaining") == "0":
            self._limiter.block(reply.headers)
        if _RETRY.is_retry("GET", reply.status_code):
            reply.close()
            raise TemporaryError(f"the server answered HTTP {reply.status_code}")
        return reply


def token_for(server: str) -> str | None:
    """Return the user's token, which only Zenodo may see."""
    return (os.environ.get("ZENODO_TOKEN", "").strip() or None) if server == ZENODO else None


def refusal(source: object, reply: requests.Response) -> InputError:
    """Return the error for an answer that would be the same next time."""
    if reply.is_redirect:
        cause = "the server points to another one, which is not followed"
        return InputError(source, cause, "If the database has moved, give its address as --server")
    remedy = "Try again with --refresh, as the database may have changed"
    if reply.status_code in (401, 403) and "Authorization" in reply.request.headers:
        remedy = "Check ZENODO_TOKEN, or unset it: reading needs no token"
    return InputError(source, f"the server refused it (HTTP {reply.status_code})", remedy)
