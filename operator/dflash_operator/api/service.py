"""`spec.service`: what users may set on the Service."""

import re
from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from dflash_operator.api import names
from dflash_operator.api.model import Rule, UserModel
from dflash_operator.api.pod_template import NO_OWN_LABELS
from dflash_operator.api.values import LABEL_KEY, LABEL_NAME

_VALUE = f"^({LABEL_NAME})?$"
# A mistake is refused here, because the API server would refuse the whole Service for it.
_SOUND_KEYS = Rule(
    "write keys such as team or example.com/team: up to 63 letters, digits, '-', '_' and '.', after an optional domain",
    f"self.all(key, key.matches(r'^({LABEL_KEY})$'))",
    lambda entries: all(re.fullmatch(LABEL_KEY, key) for key in entries),
)
_NO_OWN_ANNOTATIONS = Rule(
    f"remove {names.GROUP}/*: the operator sets these annotations",
    f"self.all(key, !key.startsWith('{names.GROUP}/'))",
    lambda annotations: not any(key.startswith(f"{names.GROUP}/") for key in annotations),
)
_LabelValue = Annotated[
    str, Field(max_length=63, pattern=_VALUE), WithJsonSchema({"type": "string", "maxLength": 63, "pattern": _VALUE})
]


class ServiceSettings(UserModel):
    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] | None = None
    """ClusterIP by default. While it is unset, a type that you give the Service by hand stays."""
    labels: Annotated[dict[str, _LabelValue], Field(max_length=64), _SOUND_KEYS, NO_OWN_LABELS] | None = None
    """More labels, over those of the resource."""
    annotations: Annotated[dict[str, str], Field(max_length=64), _SOUND_KEYS, _NO_OWN_ANNOTATIONS] | None = None
    """Annotations, such as those that configure a cloud's load balancer."""
