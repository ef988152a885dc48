"""Reads the ConfigMaps and Secrets that a pod refers to."""

import base64

from .api import ApiError
from .errors import Blocked


def read_source(api, namespace, kind, name, *, optional=False):
    """Return {key: bytes} of a "configmap" or a "secret"."""
    try:
        source = api.get(f"/api/v1/namespaces/{namespace}/{kind}s/{name}")
    except ApiError as error:
        if error.status != 404:
            raise Blocked(str(error)) from error
        if optional:
            return {}
        raise Blocked(f'{kind} "{name}" not found') from None
    text, encoded = (
        ({}, source.get("data", {})) if kind == "secret" else (source.get("data", {}), source.get("binaryData", {}))
    )
    return {key: value.encode() for key, value in text.items()} | {
        key: base64.b64decode(value) for key, value in encoded.items()
    }
