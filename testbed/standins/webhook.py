"""A mutating admission webhook on loopback, to stand in for a service mesh, Kueue or OpenShift."""

import base64
import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from testbed.local_cluster.polling import eventually

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
_GROUPS = {"pods": "", "jobs": "batch"}


class Refused(Exception):
    pass


@contextlib.contextmanager
def webhook(cluster, namespace, plural, change):
    """Call `change` on each new object of a kind in the namespace. It may edit the spec, or raise Refused."""
    authority, context, called = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), threading.Event()
    authority.issue_cert("127.0.0.1").configure_cert(context)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            called.set()
            response = _response(request["object"], change) if request["kind"]["kind"] != "ConfigMap" else {}
            body = json.dumps(review | {"response": {"uid": request["uid"], "allowed": True} | response}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        name = _register(cluster, namespace, plural, server.server_port, authority)
        try:
            # The API server takes a moment to load it. A ConfigMap that is never stored shows when it has.
            probe = f"/api/v1/namespaces/{namespace}/configmaps", {"metadata": {"name": "probe"}}
            eventually(lambda: cluster.api.post(*probe, dryRun="All") and called.is_set())
            yield
        finally:
            cluster.api.delete(f"{_CONFIGURATIONS}/{name}")
            server.shutdown()


def sidecar(image, *, native):
    """Return a change that adds a proxy as Istio does: first in its list, and ending with status 143 on SIGTERM."""

    def inject(pod):
        proxy = {
            "name": "proxy",
            "image": image,
            "command": ["sh", "-c", "trap 'exit 143' TERM; sleep 3600 & wait"],
            "ports": [{"name": "http-envoy-prom", "containerPort": 15090}],
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        field = "initContainers" if native else "containers"
        pod["spec"][field] = [proxy | ({"restartPolicy": "Always"} if native else {}), *pod["spec"].get(field, ())]

    return inject


def assign_user(user):
    """Return a change that does what OpenShift's restricted-v2 does: give pods this user, and refuse any other."""

    def assign(pod):
        spec = pod["spec"]
        for each in (spec, *spec["containers"], *spec.get("initContainers", ())):
            for field in ("runAsUser", "fsGroup"):
                if each.get("securityContext", {}).get(field, user) != user:
                    raise Refused(f"unable to validate against any security context constraint: {field} must be {user}")
        spec["securityContext"] |= {"runAsUser": user, "fsGroup": user}

    return assign


def _response(body, change):
    try:
        change(body)
    except Refused as refusal:
        return {"allowed": False, "status": {"code": 403, "message": str(refusal)}}
    patch = json.dumps([{"op": "replace", "path": "/spec", "value": body["spec"]}])
    return {"patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}


def _register(cluster, namespace, plural, port, authority):
    kinds = ((_GROUPS[plural], plural), ("", "configmaps"))
    hook = {
        "name": "stand-in.dflash.dev",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [
            {"operations": ["CREATE"], "apiGroups": [group], "apiVersions": ["v1"], "resources": [resource]}
            for group, resource in kinds
        ],
        "clientConfig": {
            "url": f"https://127.0.0.1:{port}",
            "caBundle": base64.b64encode(authority.cert_pem.bytes()).decode(),
        },
    }
    body = {"metadata": {"generateName": "stand-in-"}, "webhooks": [hook]}
    return cluster.api.post(_CONFIGURATIONS, body)["metadata"]["name"]
