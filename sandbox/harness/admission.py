"""Admission policies and webhooks, as Kyverno or Gatekeeper would have. Each is in force when its function returns."""

import base64
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from aiohttp import web

from sandbox.controlplane import background
from sandbox.controlplane.api import Api, ApiError, Json
from sandbox.controlplane.servers import ControlPlane
from sandbox.harness.waiting import wait_for

_API = "admissionregistration.k8s.io/v1"
# Each policy and webhook also refuses a LimitRange of its own name, so that a dry run shows when it is in force.
_MARKER_RULE = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["limitranges"]}


def _rule(resource: str, operations: Sequence[str]) -> Json:
    return {"apiGroups": ["*"], "apiVersions": ["*"], "operations": list(operations), "resources": [resource]}


def _in_force(api: Api, name: str) -> bool:
    marker = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": name}}
    try:
        api.request("POST", api.path("LimitRange", None, "default"), marker, {"dryRun": "All"})
    except ApiError as error:
        return name in error.message
    return False


@contextmanager
def policy(api: Api, name: str, resource: str, operations: Sequence[str], allowed: str) -> Iterator[None]:
    """Refuses those writes to a resource for which the CEL expression `allowed` is false."""
    expression = f"request.resource.resource == 'limitranges' ? request.name != '{name}' : ({allowed})"
    validation = {"expression": expression, "message": name}
    head = {"apiVersion": _API, "metadata": {"name": name}}
    spec = {
        "matchConstraints": {"resourceRules": [_rule(resource, operations), _MARKER_RULE]},
        "validations": [validation],
    }
    api.create(head | {"kind": "ValidatingAdmissionPolicy", "spec": spec})
    binding = {"policyName": name, "validationActions": ["Deny"]}
    api.create(head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
    wait_for(lambda: _in_force(api, name), f"policy {name} to be in force")
    try:
        yield
    finally:
        api.delete("ValidatingAdmissionPolicyBinding", name)
        api.delete("ValidatingAdmissionPolicy", name)
        wait_for(lambda: not _in_force(api, name), f"policy {name} to be lifted")


@contextmanager
def webhook(
    plane: ControlPlane, resource: str, operations: Sequence[str], patch: Callable[[Json], list[Json]]
) -> Iterator[None]:
    """Changes each object in those writes to a resource, by the JSON patch that `patch` makes from its spec."""

    async def mutate(request: web.Request) -> web.Response:
        review = (await request.json())["request"]
        answer = {"uid": review["uid"], "allowed": review["resource"]["resource"] == resource}
        if answer["allowed"]:
            changes = json.dumps(patch(review["object"]["spec"])).encode()
            answer |= {"patchType": "JSONPatch", "patch": base64.b64encode(changes).decode()}
        return web.json_response({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": answer})

    application, api, name = web.Application(), plane.api, "mutate.example.com"
    application.router.add_post("/", mutate)
    server = background.Server(application, plane.authority.server_context("webhook"))
    where = {"url": f"https://127.0.0.1:{server.port}/", "caBundle": base64.b64encode(api.ca.read_bytes()).decode()}
    hook = {"name": name, "sideEffects": "None", "admissionReviewVersions": ["v1"], "clientConfig": where}
    webhooks = [hook | {"rules": [_rule(resource, operations), _MARKER_RULE]}]
    api.create(
        {"apiVersion": _API, "kind": "MutatingWebhookConfiguration", "metadata": {"name": name}, "webhooks": webhooks}
    )
    wait_for(lambda: _in_force(api, name), "the webhook to be in force")
    try:
        yield
    finally:
        api.delete("MutatingWebhookConfiguration", name)
        wait_for(lambda: not _in_force(api, name), "the webhook to be lifted")
        server.close()
