"""Carries the engine's variables over."""

import re

from dflash_operator.api.model import Json
from dflash_operator.engines.registry import ENGINES, PROFILES
from dflash_operator.importing.conversion import Conversion
from dflash_operator.importing.variables import is_known, why_unknown

_MODEL_CACHES = re.compile("HF_HOME|(HF|HUGGINGFACE)_HUB_CACHE|TRANSFORMERS_CACHE")
_LEFT_OUT = {
    "HF_HUB_(ENABLE_HF_TRANSFER|DOWNLOAD_TIMEOUT)|HF_XET_.*": "a Job fetches the models",
    "HOME|USER|XDG_(CACHE|CONFIG)_HOME": "the engine runs as a user with a home of its own",
    "(CUDA|NVIDIA)_VISIBLE_DEVICES": "a pod sees only its own GPUs",
}
_FOR_THE_JOBS = {
    "HF_ENDPOINT": "Jobs fetch the models: give the mirror in the chart's site.hubEndpoint",
    "(?i)https?_proxy": "Jobs fetch the models: give the proxy in the chart's site.proxy",
    ".*_USE_MODELSCOPE": "the operator cannot read ModelScope: use the repos on the Hub, s3://, oci:// or pvc://",
}


def carry_environment(conversion: Conversion) -> None:
    carried = []
    for name, value in conversion.env.items():
        for advice in (advice for names, advice in _FOR_THE_JOBS.items() if re.fullmatch(names, name)):
            conversion.notes.to_do(f"{name} reaches only the engine. {advice[0].upper()}{advice[1:]}.")
        if why := _why_needless(conversion, name, value):
            conversion.notes.left_out(name, why)
        elif variable := _variable(conversion, name, value):
            carried.append(variable)
    conversion.engine["env"] = carried


def _why_needless(conversion: Conversion, name: str, value: str) -> str | None:
    if _MODEL_CACHES.fullmatch(name):
        conversion.cache_folders.append(value)
        return "the operator has a store for the models"
    if name in PROFILES[conversion.engine_name].compile_cache_variables:
        conversion.cache_folders.append(value)
        return "the operator keeps what the engine compiles"
    if name in ENGINES[conversion.engine_name].environment():
        return "the operator sets it"
    return next((why for names, why in _LEFT_OUT.items() if re.fullmatch(names, name)), None)


def _variable(conversion: Conversion, name: str, value: str) -> Json | None:
    if source := conversion.source_of(name, value):
        reference = source.get("secretKeyRef") or source.get("configMapKeyRef")
        if isinstance(reference, dict) and reference.keys() == {"name", "key"}:
            return {"name": name, "valueFrom": source}
        # engine.env has no other kind of source.
        conversion.workload.container.setdefault("env", []).append({"name": name, "valueFrom": source})
    elif conversion.secrets.are_plainly_in(name):
        conversion.notes.left_out("A variable", "its name looks like a secret")
    elif conversion.secrets.are_in({"name": name, "value": value}):
        return {"name": name, "valueFrom": {"secretKeyRef": conversion.in_new_secret(name)}}
    elif is_known(value):
        return {"name": name, "value": value}
    else:
        conversion.notes.to_do(f"{name} was skipped: {why_unknown(value)}.")
    return None
