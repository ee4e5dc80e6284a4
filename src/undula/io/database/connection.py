"""Requests to Zenodo that keep to its rate limits, and are repeated when it is in trouble."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from threading import Event, Lock
from typing import TypeVar
from urllib.parse import urljoin, urlsplit

import requests

from undula.model.errors import InputError, UndulaError

ZENODO = "https://zenodo.org"
ATTEMPTS = 6

_TIMEOUT_S = (15, 90)
_LONGEST_WAIT_S = 3600
# Requests and seconds: the lower of the published limits for guests.
_LIMITS = ((60, 60), (2000, 3600))
_SEARCH_LIMITS = ((30, 60),)

Result = TypeVar("Result")


class Setback(Exception):
    """A failure that may pass. One that `gained` bytes does not count as an attempt."""

    def __init__(self, cause: str, *, gained: bool = False) -> None:
        super().__init__(cause)
        self.gained = gained


class Unreachable(InputError):
    """Every attempt failed."""


class Stopped(Exception):
    """The caller no longer wants the result."""


class Clock:
    """The time, and waiting that can be cut short."""

    def now_s(self) -> float:
        """Return the seconds since 1970, in which Zenodo says when a limit ends."""
        return time.time()

    def wait(self, seconds: float, stop: Event) -> None:
        """Sleep, unless `stop` is set meanwhile."""
        end_s = time.monotonic() + seconds
        # In short naps, as Windows would not deliver Ctrl-C during a long one.
        while (left_s := end_s - time.monotonic()) > 0 and not stop.wait(min(left_s, 0.5)):
            pass


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> str | None:
        """Stay on the server that the user chose, wherever a reply points."""
        target = super().get_redirect_target(resp)
        with suppress(ValueError):
            if target and urlsplit(urljoin(resp.url, target))[:2] == urlsplit(resp.url)[:2]:
                return target
        return None


class _Pace:
    """The recent requests to one server."""

    def __init__(self) -> None:
        self.clock, self._lock = Clock(), Lock()
        self._sent: deque[float] = deque(maxlen=max(count for count, _ in _LIMITS))
        self._searched: deque[float] = deque(maxlen=max(count for count, _ in _SEARCH_LIMITS))
        self._barred_until_s = 0.0

    def bar(self, headers: Mapping[str, str]) -> None:
        """Send nothing until the time that a reply names."""
        now_s, waits_s = self.clock.now_s(), []
        for name, since_s in (("Retry-After", 0), ("X-RateLimit-Reset", now_s)):
            with suppress(KeyError, ValueError):
                waits_s.append(float(headers[name]) - since_s)
        # A time in the past means that the two clocks disagree. A minute ends the usual limit.
        wait_s = max((each + 1 for each in waits_s if each > -1), default=60)
        self._barred_until_s = max(self._barred_until_s, now_s + min(wait_s, _LONGEST_WAIT_S))

    def take_turn(self, stop: Event, on_wait: Callable[[str], None], *, is_search: bool) -> None:
        """Return when one more request keeps within every limit."""
        logs = [(self._sent, _LIMITS), (self._searched, _SEARCH_LIMITS)][: 1 + is_search]
        with self._lock:
            while not stop.is_set():
                turns_s = [
                    log[-count] + span_s + 1
                    for log, limits in logs
                    for count, span_s in limits
                    if len(log) >= count
                ]
                if (wait_s := max([self._barred_until_s, *turns_s]) - self.clock.now_s()) <= 0:
                    for log, _ in logs:
                        log.append(self.clock.now_s())
                    return
                if wait_s > 70 or (wait_s > 5 and self._barred_until_s > self.clock.now_s()):
                    on_wait(f"Waiting {wait_s:.0f} s for the server's rate limit.")
                self.clock.wait(wait_s, stop)
        raise Stopped


# The limits are on this computer's requests, whichever search or download makes them.
_PACES: defaultdict[str, _Pace] = defaultdict(_Pace)


def token_for(server: str) -> str | None:
    """Return the user's token, which no other server than Zenodo may see."""
    return (os.environ.get("ZENODO_TOKEN", "").strip() or None) if server == ZENODO else None


class Connection:
    """One server, shared by threads. `on_wait` hears of long pauses, on the thread that waits."""

    def __init__(
        self, server: str | None, *, token: str | None, on_wait: Callable[[str], None]
    ) -> None:
        self.server = (server or ZENODO).rstrip("/")
        if not self.server.startswith(("http://", "https://")):
            raise UndulaError(f"--server is {server!r}; give an address such as {ZENODO}.")
        self.token, self.stop = token or token_for(self.server), Event()
        if self.token and not (self.token.isascii() and self.token.isprintable()):
            raise UndulaError("The Zenodo token has characters that no token has; copy it again.")
        self._on_wait, self._pace = on_wait, _PACES[self.server]
        self._session = _Session()
        self._session.headers["User-Agent"] = "undula"
        if self.token:
            self._session.headers["Authorization"] = f"Bearer {self.token}"

    def close(self) -> None:
        """Hang up."""
        self._session.close()

    def persist(self, attempt: Callable[[], Result], source: object) -> Result:
        """Return what `attempt` gives, trying again after ever longer pauses."""
        failures = 0
        while True:
            try:
                return attempt()
            except Setback as setback:
                cause, failures = str(setback), 0 if setback.gained else failures + 1
            except requests.RequestException as error:
                cause, failures = f"the connection failed ({type(error).__name__})", failures + 1
            if failures == ATTEMPTS:
                remedy = "Check the network, and give the same command again to carry on"
                raise Unreachable(source, f"{cause}, {ATTEMPTS} times running", remedy)
            self._pace.clock.wait(2**failures / 2, self.stop)

    def get(
        self,
        path: str,
        *,
        search: Mapping[str, str | int] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> requests.Response:
        """Ask once, when the limits allow. The caller reads the reply and closes it."""
        self._pace.take_turn(self.stop, self._on_wait, is_search=search is not None)
        reply = self._session.get(
            self.server + path, params=search, headers=headers, stream=True, timeout=_TIMEOUT_S
        )
        status = reply.status_code
        if status == 429 or reply.headers.get("X-RateLimit-Remaining") == "0":
            self._pace.bar(reply.headers)
        if status in (408, 429) or status >= 500:
            reply.close()
            raise Setback(f"the server answered HTTP {status}")
        return reply


def refusal(source: object, reply: requests.Response) -> InputError:
    """Return the error for an answer that would be the same next time."""
    if reply.is_redirect:
        cause = "the server points to another one, which is not followed"
        return InputError(source, cause, "If the database has moved, give its address as --server")
    remedy = "Try again with --refresh, as the database may have changed"
    if reply.status_code in (401, 403) and "Authorization" in reply.request.headers:
        remedy = "Check ZENODO_TOKEN, or unset it: reading needs no token"
    return InputError(source, f"the server refused it (HTTP {reply.status_code})", remedy)
