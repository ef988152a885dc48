"""Debian's docker-registry, over plain HTTP, and the ways in which people push a model to one."""

import base64
import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import unittest
from pathlib import Path

import httpx2

from testbed.images import debian
from testbed.local_cluster.binaries import install_from_conda_forge
from testbed.local_cluster.loopback import reserve_port
from testbed.local_cluster.polling import eventually
from testbed.local_cluster.workspace import Workspace
from testbed.sources.layers import IMAGE_CONFIG, MODEL_CONFIG, Layer, image_layers, modelpack_layers
from testbed.sources.ports import is_listening

ORAS_VERSION = "1.2.3"
USER, PASSWORD = "puller", "open-sesame"

_BCRYPT_OF_PASSWORD = "$2b$04$Zkvo.PA0jRzUNEUnaT5c9ew0qZ5JsSonj6wCHyJ6Jf66Jl1z1iAtC"
_MODELPACKS = {"modelpack": "raw", "modelpack-tar": "tar", "modelpack-gzip": "tar+gzip", "modelpack-zstd": "tar+zstd"}
_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_INDEX = "application/vnd.oci.image.index.v1+json"

FORMS = ("oras", "oras-folder", *_MODELPACKS, "image")


def install_oras():
    return install_from_conda_forge(f"oras-{ORAS_VERSION}", [f"oras=={ORAS_VERSION}"]) / "oras"


def docker_config(host, password=PASSWORD):
    return json.dumps({"auths": {host: {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}}})


def install_registry():
    if own := shutil.which("docker-registry"):
        return own
    if not shutil.which("apt-get"):
        raise unittest.SkipTest("needs docker-registry on the PATH, or apt-get to download it")
    return debian.unpacked("docker-registry") / "bin" / "docker-registry"


class Registry:
    def __init__(self, *, login=False):
        self._login = login

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._port, reservation = reserve_port()
            stack.enter_context(reservation)
            self._workspace = stack.enter_context(contextlib.closing(Workspace()))
            self.address, self.folder = f"127.0.0.1:{self._port}", self._workspace.folder
            self.url = f"http://{self.address}"
            self.secret = {".dockerconfigjson": docker_config(self.address)}
            self.client = stack.enter_context(httpx2.Client(base_url=self.url, auth=(USER, PASSWORD), trust_env=False))
            (self.folder / "htpasswd").write_text(f"{USER}:{_BCRYPT_OF_PASSWORD}\n")
            (self.folder / "docker.json").write_text(docker_config(self.address))
            self.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self, **settings):
        """`settings` replace sections of the registry's config until it is started again."""
        config = {
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": str(self.folder / "data")}, "delete": {"enabled": True}},
            "http": {"addr": self.address},
            **({"auth": {"htpasswd": {"realm": "test", "path": "htpasswd"}}} if self._login else {}),
        }
        (self.folder / "config.yaml").write_text(json.dumps(config | settings))
        command, environment = [install_registry(), "serve", "config.yaml"], {"PATH": os.environ["PATH"]}
        self._process = self._workspace.spawn(command, log=self.folder / "log", env=environment, cwd=self.folder)
        eventually(lambda: is_listening(self._port))

    def stop(self):
        self._process.kill()
        self._process.wait()

    def push(self, folder, name, form="oras"):
        """Push a folder to repo:tag in one of FORMS, and return its URI."""
        if form == "oras":
            files = sorted(filter(Path.is_file, folder.rglob("*")))
            self.oras("push", f"{self.address}/{name}", *(str(p.relative_to(folder)) for p in files), cwd=folder)
        elif form == "oras-folder":
            self.oras("push", f"{self.address}/{name}", folder.name, cwd=folder.parent)
        elif form == "image":
            self._push_as_buildx(name, image_layers(folder))
        else:
            self.push_layers(name, modelpack_layers(folder, _MODELPACKS[form]), MODEL_CONFIG)
        return self.uri(name)

    def uri(self, name):
        return f"oci://{self.address}/{name}"

    def oras(self, command, *arguments, cwd):
        options = ["--plain-http", f"--registry-config={self.folder / 'docker.json'}"]
        subprocess.run(
            [install_oras(), command, *options, *arguments], cwd=cwd, env={}, check=True, capture_output=True
        )

    def push_layers(self, name, layers, config_type=IMAGE_CONFIG):
        """Push a manifest to repo:tag, and return its descriptor."""
        config, *layers = (self._push_blob(name, layer) for layer in [Layer(config_type, b"{}"), *layers])
        return self._push_manifest(name, {"mediaType": _MANIFEST, "config": config, "layers": layers})

    def _push_as_buildx(self, name, layers):
        """Push an index with an attestation beside the image."""
        statement = self.push_layers(name, [Layer("application/vnd.in-toto+json", b"{}")])
        manifests = [
            statement | {"platform": {"os": "unknown", "architecture": "unknown"}},
            self.push_layers(name, layers) | {"platform": {"os": "linux", "architecture": "amd64"}},
        ]
        self._push_manifest(name, {"mediaType": _INDEX, "manifests": manifests})

    def _push_blob(self, name, layer):
        descriptor = _descriptor(layer.media_type, layer.data)
        started = self.client.post(f"/v2/{name.partition(':')[0]}/blobs/uploads/").raise_for_status()
        upload = f"{started.headers['location']}&digest={descriptor['digest']}"
        self.client.put(upload, content=layer.data).raise_for_status()
        return descriptor | ({"annotations": layer.annotations} if layer.annotations else {})

    def _push_manifest(self, name, manifest):
        repository, _, tag = name.partition(":")
        data, headers = json.dumps({"schemaVersion": 2} | manifest).encode(), {"content-type": manifest["mediaType"]}
        self.client.put(f"/v2/{repository}/manifests/{tag}", content=data, headers=headers).raise_for_status()
        return _descriptor(manifest["mediaType"], data)


def _descriptor(media_type, data):
    return {"mediaType": media_type, "digest": f"sha256:{hashlib.sha256(data).hexdigest()}", "size": len(data)}
