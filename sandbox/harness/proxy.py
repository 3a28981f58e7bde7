"""A proxy between the operator and the real API server that passes everything through until told otherwise.

`method` is an HTTP method, "WATCH", "WRITE" or None for all; "GET" does not cover watches. `path` is a regular
expression. Hooks run in a thread while their call waits, so they may use the whole sandbox.
"""

import asyncio
import re
import ssl
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

import aiohttp
import orjson
from aiohttp import web

from sandbox.controlplane import background
from sandbox.controlplane.api import Json
from sandbox.controlplane.servers import ControlPlane
from sandbox.harness.rules import Call, Hook, Rule

_REQUEST_HEADERS = ("Authorization", "Accept", "Content-Type", "User-Agent")
_RESPONSE_HEADERS = ("Content-Type", "Retry-After", "Warning", "Date")
_REASONS = {410: "Expired", 500: "InternalError", 504: "Timeout"}


@dataclass(eq=False)
class _Watch:
    call: Call
    last_words: asyncio.Future[bytes] = field(default_factory=asyncio.Future)


class FaultProxy:
    def __init__(self, plane: ControlPlane) -> None:
        self.calls: list[Call] = []
        self.errors: list[str] = []  # raised by hooks
        self._rules: list[Rule] = []
        self._watches: set[_Watch] = set()
        self._upstream = background.run(_connect(plane))
        application = web.Application(client_max_size=16 << 20)
        application.router.add_route("*", "/{path:.*}", self._handle)
        self._server = background.Server(application, plane.authority.server_context("proxy"))
        self.url = f"https://127.0.0.1:{self._server.port}"

    def close(self) -> None:
        self._server.close()
        background.run(self._upstream.close())

    def add(self, rule: Rule) -> Rule:
        self._rules.append(rule)
        return rule

    def clear(self) -> None:
        for rule in self._rules:
            rule.remove()

    def fail(self, code: int, method: str | None = None, path: str = "", *, times: int | None = None) -> Rule:
        """Answers with that status in the API server's place. A 429 has `Retry-After: 1`."""
        return self.add(Rule("fail", method, path, times, code=code))

    def lose_answer(self, method: str | None = "WRITE", path: str = "", *, times: int | None = 1) -> Rule:
        """Forwards the call, then drops the connection."""
        return self.add(Rule("lose", method, path, times))

    def hang(self, method: str | None = None, path: str = "", *, times: int | None = None) -> Rule:
        """Holds the call until the rule is removed. It is forwarded then, if its client is still waiting."""
        return self.add(Rule("hang", method, path, times))

    def stall_watches(self, path: str = "") -> Rule:
        """Open and new watches stay connected and say nothing. They catch up when the rule is removed."""
        return self.add(Rule("stall", "WATCH", path))

    def expire_watches(self, path: str = "") -> int:
        """Ends the open watches with a 410 ERROR event, dropping what a stall held back. Returns how many."""
        status = _status(410, "too old resource version")
        return background.run(self._end_watches(path, orjson.dumps({"type": "ERROR", "object": status}) + b"\n"))

    def end_watches(self, path: str = "") -> int:
        """Ends the open watches as the API server's timeout does."""
        return background.run(self._end_watches(path, b""))

    def before(self, hook: Hook, method: str | None = "WRITE", path: str = "", *, times: int | None = 1) -> Rule:
        return self.add(Rule("before", method, path, times, hook=hook))

    def after(self, hook: Hook, method: str | None = "WRITE", path: str = "", *, times: int | None = 1) -> Rule:
        """Calls the hook once the API server has answered, and before the client hears of it."""
        return self.add(Rule("after", method, path, times, hook=hook))

    def writes(self) -> list[Call]:
        """Those that the API server answered, Leases and Events aside."""
        return [call for call in self.calls if call.is_write and call.status and not call.is_bookkeeping]

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        method = "WATCH" if request.query.get("watch", "").lower() in ("true", "1") else request.method
        token = request.headers.get("Authorization", "").partition(" ")[2]
        call = Call(method, request.path, dict(request.query), await request.read(), token)
        self.calls.append(call)
        for rule in self._firing("hang", call):
            await _until_removed(rule)
        for rule in self._firing("fail", call):
            headers = {"Retry-After": "1"} if rule.code == 429 else {}
            return web.json_response(_status(rule.code, "injected by the sandbox"), status=rule.code, headers=headers)
        await self._run_hooks("before", call)
        with suppress(aiohttp.ClientError, ConnectionError):
            if (response := await self._forward(request, call)) is not None:
                return response
        if request.transport:
            request.transport.abort()
        return web.Response(status=502)

    async def _forward(self, request: web.Request, call: Call) -> web.StreamResponse | None:
        sent = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
        async with self._upstream.request(
            request.method, request.rel_url, headers=sent, data=call.body or None
        ) as answer:
            call.status = answer.status
            headers = {name: answer.headers[name] for name in _RESPONSE_HEADERS if name in answer.headers}
            if call.method == "WATCH" and answer.ok:
                stream = web.StreamResponse(headers=headers)
                await stream.prepare(request)
                await self._stream(_Watch(call), answer, stream)
                return stream
            body = await answer.read()
        await self._run_hooks("after", call)
        if any(self._firing("lose", call)):
            return None
        return web.Response(status=answer.status, body=body, headers=headers)

    async def _stream(self, watch: _Watch, answer: aiohttp.ClientResponse, stream: web.StreamResponse) -> None:
        async def stall() -> None:
            for rule in self._firing("stall", watch.call):
                await _until_removed(rule)

        async def copy() -> None:
            async for line in answer.content:
                await stall()
                await stream.write(line)
            await stall()

        self._watches.add(watch)
        copying = asyncio.create_task(copy())
        endings: list[asyncio.Future[Any]] = [copying, watch.last_words]
        try:
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._watches.discard(watch)
            copying.cancel()
        if watch.last_words.done():
            await stream.write(watch.last_words.result())
        else:
            copying.result()

    async def _end_watches(self, path: str, last_words: bytes) -> int:
        watches = [watch for watch in self._watches if re.search(path, watch.call.path)]
        for watch in watches:
            self._watches.remove(watch)
            watch.last_words.set_result(last_words)
        return len(watches)

    def _firing(self, effect: str, call: Call) -> Iterator[Rule]:
        return (rule for rule in list(self._rules) if rule.effect == effect and rule.take(call))

    async def _run_hooks(self, effect: str, call: Call) -> None:
        for hook in [rule.hook for rule in self._firing(effect, call) if rule.hook]:
            try:
                await asyncio.to_thread(hook, call)
            except Exception:
                self.errors.append(traceback.format_exc())


async def _connect(plane: ControlPlane) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        plane.url,
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.api.ca), limit=0),
        timeout=aiohttp.ClientTimeout(),
        read_bufsize=4 << 20,
        skip_auto_headers=["Accept-Encoding", "Content-Type"],
    )


async def _until_removed(rule: Rule) -> None:
    while not rule.removed:  # noqa: ASYNC110 (rules are removed from other threads)
        await asyncio.sleep(0.02)


def _status(code: int, message: str) -> Json:
    reason = _REASONS.get(code) or HTTPStatus(code).phrase.replace(" ", "")
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": message,
    }
