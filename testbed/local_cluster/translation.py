"""Rewrites paths and addresses in text, in place of mount and network namespaces."""

import re


def translate_paths(text, paths):
    """Replace each key of `paths` where it is a whole path or the start of one, the deepest first."""
    longest_first = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
    return re.sub(rf"(?:(?<![\w./-])|(?<=file://))(?:{longest_first})(?![\w.-])", lambda match: paths[match[0]], text)


def translate_wildcard(text, address):
    """Replace each wildcard with the pod's address. One of the other family gets an address that nobody calls."""
    is_ipv6 = ":" in address
    text = re.sub(r"(?<==)::$", address if is_ipv6 else "::1", text)
    return re.sub(r"(?<![\w.])0\.0\.0\.0(?![\w.])", "127.0.0.1" if is_ipv6 else address, text)
