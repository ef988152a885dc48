"""The compute capability of a GPU, from its nvidia.com/gpu.product label."""

import re

# Times ten. The first pattern that matches a whole word of the label counts.
_CAPABILITIES = {
    r"V100S?": 70,
    r"T4G?|Quadro-RTX|TITAN-RTX|RTX-20[678]0": 75,
    r"A100X?|A800|A30X?": 80,
    r"L4|L40S?|L20|L2|Ada|RTX-40[5-9]0D?": 89,
    r"A10G?|A16|A2|A40|RTX-A[0-9]{3,4}|RTX-30[5-9]0": 86,
    r"H100|H800|H20|H200|GH200": 90,
    r"B100|G?B200": 100,
    r"G?B300": 103,
    r"RTX-PRO|RTX-50[5-9]0D?": 120,
    r"GB10": 121,
}


def compute_capability(product: str) -> int | None:
    words = re.sub("[ _]", "-", product)
    return next((value for name, value in _CAPABILITIES.items() if re.search(rf"(?i)(^|-)({name})(-|$)", words)), None)
