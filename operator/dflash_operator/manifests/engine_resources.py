"""The CPU, memory and GPUs of an engine's container."""

import re
from decimal import Decimal

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.manifests.merging import merged
from dflash_operator.rollout.model.revision import Record

GPU_CLAIM = f"{names.OWN_VOLUME_PREFIX}gpus"


def engine_resources(record: Record) -> Json:
    resources: Json = merged(_cpu_and_memory(record), _gpus(record))
    return resources


def with_resources_for_init_containers(spec: Json) -> Json:
    """Give our init containers the engine's CPU and memory. They run before it, so the pod needs no more for them."""
    engine = spec["containers"][0].get("resources")
    sections = engine.items() if isinstance(engine, dict) else ()
    resources = {
        key: {name: section[name] for name in ("cpu", "memory") if name in section}
        for key, section in sections
        if isinstance(section, dict)
    }
    inits = [
        each | {"resources": resources} if each["name"].startswith(names.OWN_VOLUME_PREFIX) else each
        for each in spec.get("initContainers", ())
    ]
    return spec | ({"initContainers": inits} if inits else {})


def _cpu_and_memory(record: Record) -> Json:
    """Return what the user set, with the site's requests for the rest. A limit alone is also the request."""
    setup = record.setup
    chosen: Json = setup.engine.resources.to_json() if setup.engine.resources else {}
    containers = setup.pod_template.to_json().get("spec", {}).get("containers", ()) if setup.pod_template else ()
    in_template = [each.get("resources") for each in containers if each["name"] == names.ENGINE_CONTAINER]
    # A podTemplate's fields may have any type until the API server sees the pod.
    sections = (each.get(key) for each in (chosen, *in_template) if isinstance(each, dict) for key in each)
    is_set = {name for section in sections if isinstance(section, dict) for name in section}
    per_gpu = record.defaults.engine_requests_per_gpu
    requests = {name: _times(each, max(1, record.gpu_count)) for name, each in per_gpu.items() if name not in is_set}
    whole: Json = merged({"requests": requests}, chosen) if requests else chosen
    return whole


def _gpus(record: Record) -> Json:
    if record.setup.gpu.resource_claim_template_name:
        return {"claims": [{"name": GPU_CLAIM}]}
    return {"limits": {names.GPU_RESOURCE: str(record.gpu_count)}} if record.gpu_count else {}


def _times(quantity: str, factor: int) -> str:
    return re.sub("[0-9.]+", lambda number: f"{Decimal(number[0]) * factor:f}", quantity, count=1)
