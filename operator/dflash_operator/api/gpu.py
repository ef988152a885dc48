"""`spec.gpu`: which GPUs an engine pod gets, and how many."""

from typing import Annotated

from pydantic import Field

from dflash_operator.api.model import Rule, UserModel
from dflash_operator.api.values import LABEL_NAME, ObjectName, at_least, matching

_WRITE_A_PRODUCT = "write the node's nvidia.com/gpu.product label, such as NVIDIA-RTX-A6000"
_GpuProduct = Annotated[str, Field(max_length=63), matching(f"({LABEL_NAME})?", _WRITE_A_PRODUCT)]
_Products = Annotated[
    list[Annotated[str, Field(max_length=63), matching(LABEL_NAME, _WRITE_A_PRODUCT)]],
    Field(max_length=16),
    Rule("write at least one product; for any GPU, write product: ''", "self.size() > 0", bool),
]


class Gpu(UserModel):
    product: _GpuProduct | None = None
    """The node's nvidia.com/gpu.product label; empty for any GPU. By default site.gpuProduct (NVIDIA-RTX-A6000)."""
    products: _Products | None = None
    """Several such labels, for a mixed pool: a pod may run on any of them. Preflight checks the smallest."""
    count: Annotated[int, at_least(0, "write the GPUs for each pod, or 0 for the CPU")] | None = None
    """GPUs for each pod; 0 runs on the CPU. By default site.gpuCount (2)."""
    resource_claim_template_name: ObjectName | None = None
    """A ResourceClaimTemplate that gives each pod its GPUs through DRA, in place of nvidia.com/gpu. It must ask for
    gpu.count GPUs. site.gpuProduct then does not apply."""

    rules = (
        Rule(
            "write either product or products",
            "!(has(self.product) && has(self.products))",
            lambda gpu: gpu.product is None or gpu.products is None,
        ),
        Rule(
            "write the number of GPUs that the ResourceClaimTemplate asks for in count, or remove the template",
            "!has(self.resourceClaimTemplateName) || !has(self.count) || self.count > 0",
            lambda gpu: not (gpu.resource_claim_template_name and gpu.count == 0),
        ),
    )

    def product_or(self, default: str) -> str:
        """Return the one product label to require, or else "". With DRA, the claim chooses the product."""
        if self.product is not None:
            return self.product
        return "" if self.resource_claim_template_name or self.products else default

    def products_or(self, default: str) -> tuple[str, ...]:
        """Return the product labels of which a node must have one; empty for any."""
        return tuple(self.products or filter(None, [self.product_or(default)]))

    def normalized(self) -> "Gpu":
        """Write the products in one way, so that another order, or a list of one, makes no new revision."""
        match sorted(set(self.products or ())):
            case []:
                return self
            case [only]:
                return self.replace(product=only, products=None)
            case several:
                return self.replace(products=several)
