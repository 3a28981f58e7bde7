"""The REST interface: from a method, a path and a body to a verb of the registry."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import orjson

from sandbox.controlplane.api import Api, ApiError, Json, NotFound, Resource
from sandbox.simulation.apiserver.kinds import KINDS, Kind
from sandbox.simulation.apiserver.patches import APPLY, copied, patched
from sandbox.simulation.apiserver.registry import Caller, Registry
from sandbox.simulation.apiserver.selectors import Filter, query_filter
from sandbox.simulation.apiserver.store import key_of

Query = Mapping[str, str]


@dataclass(frozen=True)
class Route:
    kind: Kind
    namespace: str
    name: str = ""
    subresource: str = ""

    def filter(self, query: Query) -> Filter:
        return query_filter(self.namespace, query.get("labelSelector", ""), query.get("fieldSelector", ""))


@lru_cache(maxsize=4096)
def route(path: str) -> Route:
    root, *rest = map(unquote, path.strip("/").split("/"))
    api_version, rest = (rest[0], rest[1:]) if root == "api" else ("/".join(rest[:2]), rest[2:])
    namespace, rest = (rest[1], rest[2:]) if rest[0] == "namespaces" and len(rest) > 2 else ("", rest)
    for kind in KINDS.values():
        if (kind.api_version, kind.plural) == (api_version, rest[0]):
            return Route(kind, namespace, *rest[1:])
    raise NotFound(404, "the server could not find the requested resource")


class Server(Registry):
    """Lists come whole, whatever `limit` says, as a server is free to do. No watch ever expires."""

    read_log: Callable[[Json, bool], str | None]
    """Asks a pod's kubelet for the log of the present run, or with True for that of the run before."""

    def handle(self, user: str, method: str, path: str, query: Query, body: Any, content_type: str) -> bytes:
        """Raises ApiError. A watch gives what has happened so far, and ends."""
        where = route(path)
        if method == "GET":
            return self._read(where, query)
        if where.kind.name == "SubjectAccessReview":
            return orjson.dumps(body | {"status": {"allowed": self._is_bound(body["spec"]["user"])}})
        options = body.get("deleteOptions", body) if isinstance(body, dict) else {}
        # A DELETE that has a body takes its options only from there.
        in_query = query.get("dryRun") and not (method == "DELETE" and body)
        caller = Caller(query.get("fieldManager", user), dry_run=bool(in_query or options.get("dryRun")))
        if method == "POST" and not where.name:
            return orjson.dumps(self.create(caller, _addressed(where, body)))
        if content_type == APPLY and not self.store.find(where.kind.name, where.name, where.namespace):
            return orjson.dumps(self.create(caller, _addressed(where, body)))
        old = self.get(where.kind.name, where.name, where.namespace)
        match method, where.subresource:
            case "PUT", "" | "status":
                answer = self.update(caller, old, _addressed(where, body), where.subresource)
            case "PATCH", "" | "status":
                answer = self.update(caller, old, patched(old, body, content_type), where.subresource)
            case "DELETE", "":
                answer = self.delete(caller, old, options)
            case "POST", "eviction":
                self.delete(caller, old, options, "evict")
                answer = {"kind": "Status", "apiVersion": "v1", "status": "Success", "code": 201}
            case _:
                raise NotImplementedError(f"the simulated API server cannot {method} {path}")
        return orjson.dumps(answer)

    def _is_bound(self, user: str) -> bool:
        """There are no roles here, so a ServiceAccount may do anything once a ClusterRoleBinding names it."""
        subjects = (subject for binding in self.store.all("ClusterRoleBinding") for subject in binding["subjects"])
        return user in (f"system:serviceaccount:{each['namespace']}:{each['name']}" for each in subjects)

    def _read(self, where: Route, query: Query) -> bytes:
        kind, matches = where.kind.name, where.filter(query)
        if where.subresource == "log":
            return self._log(self.get(kind, where.name, where.namespace), query)
        if where.name:
            return orjson.dumps(self.get(kind, where.name, where.namespace))
        if query.get("watch"):
            changes = self.store.changes_since(kind, int(query["resourceVersion"]))
            return b"".join(change.watch_event(matches) for change in changes)
        node = re.fullmatch(r"spec\.nodeName=([^,]+)", query.get("fieldSelector", "")) if kind == "Pod" else None
        candidates = self.store.pods_on(node[1]) if node else self.store.all(kind)
        items = sorted(filter(matches, candidates), key=lambda body: key_of(body)[::-1])
        metadata = {"resourceVersion": str(self.store.version)}
        return orjson.dumps({"kind": f"{kind}List", "metadata": metadata, "items": items})

    def _log(self, pod: Json, query: Query) -> bytes:
        """`tailLines` applies first, and `limitBytes` then keeps the start of what is left."""
        name, spec, previous = key_of(pod)[0], pod["spec"], query.get("previous") == "true"
        containers = [each["name"] for each in (*spec["containers"], *spec.get("initContainers", ()))]
        if query.get("container", containers[0]) not in containers:
            raise ApiError(400, f"container {query['container']} is not valid for pod {name}")
        if not spec.get("nodeName"):
            return b""
        if (log := self.read_log(pod, previous)) is None:
            raise ApiError(400, f'the container in pod "{name}" has not run' + " before" * previous)
        lines = log.encode().splitlines(keepends=True)
        tail = b"".join(lines[max(0, len(lines) - int(query.get("tailLines", len(lines)))) :])
        return tail[: int(query.get("limitBytes", len(tail)))]


def _addressed(where: Route, body: Json) -> Json:
    body = copied(body) | {"apiVersion": where.kind.api_version, "kind": where.kind.name}
    if where.kind.namespaced:
        body["metadata"]["namespace"] = where.namespace
    return body


class LocalApi(Api):
    """The sandbox's client, connected to the simulated server as `user`."""

    def __init__(self, server: Server, user: str) -> None:
        self._server, self._user = server, user

    def resource(self, kind: str) -> Resource:
        return Resource(KINDS[kind].api_version, KINDS[kind].plural, KINDS[kind].namespaced)

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        params: Query | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        return self._server.handle(self._user, method, path, params or {}, body, content_type)
