"""The CPU and memory of a container."""

from typing import Annotated

from pydantic import Field

from dflash_operator.api.model import Rule, UserModel
from dflash_operator.api.names import GPU_RESOURCE
from dflash_operator.api.values import Quantity

Quantities = Annotated[
    dict[str, Quantity],
    Field(max_length=16),
    Rule(
        f"remove {GPU_RESOURCE} and write the number of GPUs in gpu.count",
        f"!('{GPU_RESOURCE}' in self)",
        lambda resources: GPU_RESOURCE not in resources,
    ),
]


class Resources(UserModel):
    requests: Quantities | None = None
    """What the scheduler reserves for the container."""
    limits: Quantities | None = None
    """The most that the container may use."""
