"""Limits on how much is read from a repo. Each is far above what real repos need."""

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

MAX_FILES = 20_000
MAX_PATH_BYTES = 1024
MAX_LISTING_BYTES = 32 * MIB
MAX_CONFIG_BYTES = 16 * MIB
MAX_TABLE_BYTES = 128 * MIB  # a tokenizer, or the index of the shards
MAX_HEADER_BYTES = 100_000_000  # the safetensors library refuses more
MAX_NESTING = 64
MAX_LAYERS = 4096


def in_units(size: float) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if abs(size) >= unit:
            return f"{size / unit:,.1f} {name}"
    return f"{size:.0f} bytes"
