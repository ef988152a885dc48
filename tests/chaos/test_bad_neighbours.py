"""One resource's trouble is its own."""

import contextlib
import http.server
import itertools
import threading
import time

import pytest

from dflash_operator.api import names
from testbed.harness.bench import spec
from testbed.local_cluster.loopback import reserve_address
from testbed.local_cluster.polling import eventually

CRD = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{names.PLURAL}.{names.GROUP}"
PAGE = """vllm:request_success_total {0}
vllm:spec_decode_num_drafts_total {0}00
vllm:spec_decode_num_draft_tokens_total {0}000
vllm:spec_decode_num_accepted_tokens_total {1}
"""
UNREADABLE = {
    "hangs": "did not answer within 4 s",
    "drips": "did not answer within 4 s",
    "is_huge": "over 8 MiB",
    "is_garbage": "has no vllm:request_success_total",
    "holds_nan": "is nan",
}


class BadPage(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.scrapes += 1
        with contextlib.suppress(OSError):
            self.send_response(200)
            self.end_headers()
            for chunk in getattr(self, self.server.manner)():
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass

    def hangs(self):
        time.sleep(6)
        yield b""

    def drips(self):
        for _ in range(60):
            time.sleep(0.1)
            yield b"#"

    def is_huge(self):
        return itertools.repeat(b"#" * 2**20, 64)

    def is_garbage(self):
        yield bytes(range(256)) * 200

    def holds_nan(self):
        yield PAGE.format(self.server.scrapes, "NaN").encode()

    def goes_backwards(self):
        """Taken forwards, these would be requests that accept nothing."""
        yield PAGE.format(10**6 - self.server.scrapes, 0).encode()


@contextlib.contextmanager
def bad_page_for(rig, resource, manner):
    """Its pod is given the address of a server of ours."""
    address, reservation = reserve_address()
    port = rig.bench.operator.settings["enginePort"]
    with reservation, http.server.ThreadingHTTPServer((address, port), BadPage) as server:
        server.manner, server.scrapes = manner, 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        pod = resource.engine_pods()[0]["metadata"]["name"]
        moved = {"status": {"podIP": address, "podIPs": [{"ip": address}]}}
        rig.cluster.api.patch(f"/api/v1/namespaces/{resource.namespace}/pods/{pod}/status", moved)
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def neighbour(rig):
    rig.start_operator()
    rig.bench.add_node("other", gpu_product="Other")
    neighbour = rig.bench.deployment("neighbour")
    neighbour.apply(spec(gpu={"product": "Other"}))
    neighbour.wait_for("Guarded")
    return neighbour


@pytest.mark.lengthy
def test_a_bad_metrics_page_blinds_one_guard_and_rejects_nothing(rig, neighbour):
    rig.story.play("first_deployment")
    with bad_page_for(rig, neighbour, "goes_backwards") as server:
        eventually(lambda: server.scrapes > 30)
        for manner, cause in UNREADABLE.items():
            server.manner, seen = manner, server.scrapes
            eventually(lambda seen=seen: server.scrapes > seen + 1)
            eventually(lambda cause=cause: cause in neighbour.wait_for("Guarded", value="False"))
        server.manner = "hangs"
        rig.story.play("surge")
        rig.story.play("rollback_by_the_guard")
    assert (neighbour.status["phase"], len(neighbour.status["history"])) == ("Serving", 1)


@pytest.mark.lengthy
def test_a_malformed_resource_or_record_stalls_alone_and_goes_on_serving(rig, neighbour):
    versions = rig.cluster.api.get(CRD)["spec"]["versions"]
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    rig.cluster.api.patch(CRD, {"spec": {"versions": [versions[0] | {"schema": anything}]}})
    try:
        malformed = rig.bench.deployment("malformed")
        eventually(
            lambda: (
                not malformed.kubectl(
                    "apply", "-f", "-", input=malformed.manifest({"target": 7}), check=False
                ).returncode
            )
        )
        assert "target" in malformed.wait_for("Stalled", "InvalidSpec")
    finally:
        rig.cluster.api.patch(CRD, {"spec": {"versions": versions}})
    record = f"controllerrevision/neighbour-{neighbour.status['servingRevision']}"
    state = neighbour.children("controllerrevisions", "apps/v1")[0]["metadata"]["annotations"][names.STATE_ANNOTATION]
    neighbour.kubectl("annotate", "--overwrite", record, f"{names.STATE_ANNOTATION}=[")
    neighbour.wait_for("Stalled", "DamagedRecord")
    neighbour.wait_for("Guarded", "DamagedRecord", "False")

    rig.story.play("first_deployment")
    assert neighbour.chat("Hello")["choices"]
    neighbour.kubectl("annotate", "--overwrite", record, f"{names.STATE_ANNOTATION}={state}")
    neighbour.wait_for("Ready")
    neighbour.wait_for("Guarded")
