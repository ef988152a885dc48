"""The images that the virtual machine pulls. The operator's is the real one, and the others share its layers."""

import tempfile
from pathlib import Path

from testbed.harness.platform import DEFAULT_ENGINE_IMAGE
from testbed.images.buildah import ROOT, temporary_buildah

# The guest's name for the registry on the host's loopback.
REGISTRY = "registry.test"
OPERATOR_IMAGE = f"{REGISTRY}/dflash-operator:test"
ENGINE_IMAGE = f"{REGISTRY}/{DEFAULT_ENGINE_IMAGE}"

_PAUSE_IMAGE = f"{REGISTRY}/pause:test"
_PAUSE = 'ENTRYPOINT ["sleep", "infinity"]'
# Like vLLM's own image, it runs as root and asks for every GPU.
_ENGINE = r"""
USER 0
ENV NVIDIA_VISIBLE_DEVICES=all PYTHONPATH=/opt/stand-in
COPY standins /opt/stand-in/testbed/standins
RUN printf '#!/bin/sh\nexec python3 -m testbed.standins.engine "$@"\n' >/usr/local/bin/vllm \
    && chmod +x /usr/local/bin/vllm && python3 -m compileall -q /opt/stand-in
"""


def push_images(registry):
    with temporary_buildah() as buildah, tempfile.TemporaryDirectory() as folder:
        built = buildah.make("images", BASE=buildah.make_base(), IMAGE=OPERATOR_IMAGE)
        assert built.returncode == 0, built.stdout + built.stderr
        for name, steps in ((_PAUSE_IMAGE, _PAUSE), (ENGINE_IMAGE, _ENGINE)):
            (file := Path(folder, "Dockerfile")).write_text(f"FROM {OPERATOR_IMAGE}\n{steps}")
            buildah("build", "--pull-never", f"--file={file}", f"--tag={name}", ROOT / "testbed")
        for name in (OPERATOR_IMAGE, _PAUSE_IMAGE, ENGINE_IMAGE):
            buildah("push", "--tls-verify=false", name, f"docker://{name.replace(REGISTRY, registry)}")
