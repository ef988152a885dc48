"""Runs `dflashctl import` in this process, and builds the files that it reads."""

import contextlib
import io
import json
import sys
from dataclasses import dataclass
from unittest.mock import patch

import yaml

from dflash_operator.api.host_access import host_access_of
from dflash_operator.api.spec import Spec
from dflash_operator.cli.main import main

IMAGE = "vllm/vllm-openai:v0.35.0"
DFLASH = json.dumps({"method": "dflash", "model": "lab/drafter", "num_speculative_tokens": 15})


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def manifests(self):
        assert self.status == 0, self.err
        manifests = list(yaml.safe_load_all(self.out))
        for each in manifests:
            spec = Spec.model_validate(each["spec"])
            assert host_access_of(spec.storage, spec.pod_template) == []
        return manifests

    @property
    def manifest(self):
        [only] = self.manifests
        return only

    @property
    def spec(self):
        return self.manifest["spec"]

    @property
    def engine(self):
        return self.spec["engine"]

    @property
    def pod(self):
        return self.spec["podTemplate"]["spec"]

    @property
    def error(self):
        assert (self.status, self.out) == (2, "")
        return self.err


def imported(given, *arguments):
    """Import text, bytes, an object or a list of objects."""
    if not isinstance(given, str | bytes):
        given = yaml.safe_dump_all(given if isinstance(given, list) else [given])
    stdin = io.TextIOWrapper(io.BytesIO(given.encode() if isinstance(given, str) else given))
    out, err = io.StringIO(), io.StringIO()
    with patch.object(sys, "stdin", stdin), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(["import", "-f", "-", *arguments])
    return Outcome(status, out.getvalue(), err.getvalue())


def thing(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def deployment(*arguments, pod=None, metadata=None, **container):
    """A Deployment of vLLM's image with two GPUs. `metadata` is the pod's."""
    usual = {"name": "vllm", "image": IMAGE, "resources": {"limits": {"nvidia.com/gpu": 2}}}
    engine = usual | {"args": list(arguments or ["lab/target"])} | container
    pod = pod or {}
    template = {
        "metadata": {"labels": {"run": "qwen"}} | (metadata or {}),
        "spec": pod | {"containers": [*pod.get("containers", ()), engine]},
    }
    return thing("Deployment", "qwen", spec={"selector": {"matchLabels": {"run": "qwen"}}, "template": template})


def mounting(**volumes):
    """The fields of `deployment` for volumes that are given as name=(mount, source)."""
    mounts = {name: {"mountPath": at} if isinstance(at, str) else at for name, (at, _) in volumes.items()}
    return {
        "volumeMounts": [{"name": name, **mount} for name, mount in mounts.items()],
        "pod": {"volumes": [{"name": name, **source} for name, (_, source) in volumes.items()]},
    }


def claim(name):
    return {"persistentVolumeClaim": {"claimName": name}}


def from_secret(variable, name, key):
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": name, "key": key}}}


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]
