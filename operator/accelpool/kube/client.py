"""Requests to the API server, as plain JSON: the generated models would cost more memory than all our facts.

Nothing is retried here, since a write that is repeated must first be decided again.
"""

import re
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http.client import responses
from typing import Any, Self

import orjson
from aiolimiter import AsyncLimiter

from accelpool.api import names
from accelpool.facts.base import Body
from accelpool.kube.clock import Clock
from accelpool.kube.errors import FencedError, KubeError
from accelpool.kube.transport import Query, Request, Response, Transport

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY = "application/apply-patch+yaml"

WRITES_PER_SECOND = 100
# A patch that cannot be decoded is answered with all of the patched object, and only then with the cause.
_WHOLE_OBJECT = re.compile(r'^\s*"" is invalid: patch: Invalid value: "(?:[^"\\]|\\.)*+": ')


class Client:
    def __init__(self, transport: Transport, clock: Clock | None = None) -> None:
        self.transport, self.clock = transport, clock or Clock()
        self.fence: Callable[[], None] = lambda: None
        """Called just before each write, and raises to stop it."""
        self.requests: Counter[tuple[str, int]] = Counter()
        """By method and status."""
        self._writes = AsyncLimiter(WRITES_PER_SECOND, 1)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.transport.close()

    @asynccontextmanager
    async def open(
        self, method: str, path: str, query: Query | None = None, body: object = None, **how: Any
    ) -> AsyncIterator[Response]:
        """A successful response. Any failure, also while its body is read, is a KubeError. `how` goes to Request."""
        try:
            async with self.transport.send(Request(method, path, query or {}, body, **how)) as response:
                self.requests[method, response.status] += 1
                if response.status >= 300:
                    raise KubeError(refusal(response.status, await response.read()), response.status)
                yield response
        except KubeError as error:
            if error.status == 0 and not isinstance(error, FencedError):
                self.requests[method, 0] += 1
            raise

    async def call(self, method: str, path: str, query: Query | None = None, body: object = None, **how: Any) -> Body:
        """Neither fenced nor rate-limited."""
        async with self.open(method, path, query, body, **how) as response:
            answer: Body = orjson.loads(await response.read())
            return answer

    async def get(self, path: str, query: Query | None = None) -> Body:
        return await self.call("GET", path, query)

    async def find(self, path: str) -> Body | None:
        try:
            return await self.get(path)
        except KubeError as error:
            if error.status != 404:
                raise
            return None

    async def _write(self, method: str, path: str, body: object, query: Query | None = None, **how: Any) -> Body:
        await self._writes.acquire()
        return await self.call(method, path, query, body, before_sending=self.fence, **how)

    async def create(self, path: str, body: Body, *, dry_run: bool = False, strict: bool = False) -> Body:
        """With `strict`, here and in `patch`, an unknown field is refused and not dropped."""
        return await self._write("POST", path, body, _write_options(dry_run, strict))

    async def patch(
        self, path: str, patch: object, how: str = MERGE, *, dry_run: bool = False, strict: bool = False
    ) -> Body:
        query = _write_options(dry_run, strict) | ({"force": "true"} if how == APPLY else {})
        return await self._write("PATCH", path, patch, query, content_type=how)

    async def delete(
        self, path: str, uid: str, version: str = "", *, dry_run: bool = False, **options: Any
    ) -> Body | None:
        """Only the object with that UID. None if it was already gone. `options` are more DeleteOptions."""
        options["preconditions"] = {"uid": uid} | ({"resourceVersion": version} if version else {})
        if dry_run:
            options["dryRun"] = ["All"]  # The server goes by the body. The query only shows it in the audit log.
        try:
            return await self._write("DELETE", path, options, {"dryRun": "All"} if dry_run else None)
        except KubeError as error:
            if error.status != 404:
                raise
            return None


def _write_options(dry_run: bool, strict: bool) -> dict[str, str]:
    options = {"fieldManager": names.MANAGER}
    if dry_run:
        options["dryRun"] = "All"
    if strict:
        options["fieldValidation"] = "Strict"
    return options


def refusal(code: int, text: bytes) -> str:
    if code == 401:
        return "the API server rejected the credentials (Unauthorized)"
    try:
        status = orjson.loads(text)
        causes = (cause.get("message", "") for cause in (status.get("details") or {}).get("causes") or ())
        said = " ".join([status["message"], *(cause for cause in causes if cause not in status["message"])])
        return _WHOLE_OBJECT.sub("", said)
    except (ValueError, LookupError, AttributeError):
        return f"the API server answered {code} {responses.get(code, '')}"
