"""Lets SGLang's own definitions be imported without PyTorch, CUDA or the rest of what running a model takes."""

import importlib.machinery
import sys
from unittest.mock import MagicMock

REAL = {"sglang", "msgspec", "prometheus_client", "typing_extensions", "testbed", *sys.stdlib_module_names}
# Its own parts that are about models, and that work on other packages as they are imported.
ABOUT_MODELS = ("sglang.srt.hf_transformers", "sglang.kernels", "sglang.multimodal_gen")


class Anything(MagicMock):
    def __mro_entries__(self, bases):
        return ()


class HollowPackages:
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] in REAL and not name.startswith(ABOUT_MODELS):
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return Anything(name=spec.name, __spec__=spec, __path__=[], __version__="2.13.0")

    def exec_module(self, module):
        pass


def hollow_out_dependencies():
    sys.meta_path.insert(0, HollowPackages())
