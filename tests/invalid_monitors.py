"""Specs of a DFlashMonitor, which both the models and the API server must accept or refuse alike."""

from dflash_operator.api.spec import Guard

SELECTOR = {"selector": {"matchLabels": {"app": "my-vllm"}}}


def with_expression(**term):
    return {"selector": {"matchExpressions": [term]}}


VALID = [
    SELECTOR,
    SELECTOR | {"port": 30000},
    SELECTOR | {"port": "container-port"},
    SELECTOR | {"guard": Guard(minAcceptanceRate=0.2, minSpeedup=1.1, retryAfter="1h").to_json()},
    {"selector": {"matchLabels": {"serving.kserve.io/inferenceservice": "qwen", "empty": ""}}},
    with_expression(key="model", operator="In", values=["qwen", "llama"]),
    with_expression(key="example.com/model", operator="Exists"),
]

# The API server's advice, which the models give too unless it is about a pattern.
INVALID = {
    "an empty selector": ({"selector": {}}, "would match every pod"),
    "no labels": ({"selector": {"matchLabels": {}, "matchExpressions": []}}, "would match every pod"),
    "two terms in a value": ({"selector": {"matchLabels": {"app": "a,b"}}}, "should match"),
    "two terms in a key": (with_expression(key="a,b", operator="Exists"), "should match"),
    "In with no values": (with_expression(key="app", operator="In"), "write values for In"),
    "Exists with values": (with_expression(key="app", operator="Exists", values=["a"]), "none for Exists"),
    "port 0": (SELECTOR | {"port": 0}, "write a port's number"),
    "too high a port": (SELECTOR | {"port": 65536}, "write a port's number"),
    "a quoted number": (SELECTOR | {"port": "8000"}, "with no quotes"),
    "a path for a port": (SELECTOR | {"port": "http/admin"}, "or its name in the pod"),
    "a percentage": (SELECTOR | {"guard": {"minAcceptanceRate": 10}}, "10 % is 0.1"),
    "a fraction for a length": (SELECTOR | {"guard": {"minAcceptanceLength": 0.3}}, "use minAcceptanceRate"),
}
