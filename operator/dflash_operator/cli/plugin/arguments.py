"""Parses kubectl's usual options and resource names."""

import argparse
import shlex

from dflash_operator.api import names
from dflash_operator.cli.argument_types import matching

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_DURATION = r"([0-9]{1,6}([.][0-9]{1,6})?(h|ms|m|s))+|0"
_KINDS = {
    f"{kind}{suffix}"
    for kind in (names.SHORT_NAME, names.KIND.lower(), names.PLURAL)
    for suffix in ("", f".{names.GROUP}", f".{names.VERSION}.{names.GROUP}")
}
_namespace = matching(f"({_LABEL})?", "is not a namespace: use lower-case letters, digits and '-'")
_duration = matching(_DURATION, "is not a duration: write it with its unit, such as 90s, 45m or 1h30m")


def add_resource_arguments(parser: argparse.ArgumentParser, *, without_name: str | None = None) -> None:
    parser.add_argument(
        "name",
        nargs="?" if without_name else None,
        type=_resource_name,
        metavar="NAME",
        help=f"such as qwen or {names.SHORT_NAME}/qwen" + (f"; without it, {without_name}" if without_name else ""),
    )
    parser.add_argument("-n", "--namespace", type=_namespace, help="default: the context's namespace")
    parser.add_argument("--context", help="the kubeconfig's context to use")
    parser.add_argument("--kubeconfig", metavar="FILE", help="by default $KUBECONFIG, ~/.kube or the pod's account")
    parser.add_argument("-o", "--output", choices=("text", "json"), default="text", help="how to print the report")


def add_watch_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-w", "--watch", action="store_true", help="follow the rollout; exit 1 if it is rejected")
    parser.add_argument("--timeout", type=_duration, metavar="DURATION", help="stop watching after this, such as 45m")


def kubectl_flags(options: argparse.Namespace, namespace: str) -> str:
    """The flags that make a suggested command reach the same cluster and namespace."""
    flags = [f"--{flag}={value}" for flag in ("kubeconfig", "context") if (value := getattr(options, flag))]
    return shlex.join(["-n", namespace, *flags])


def _resource_name(text: str) -> str:
    kind, slash, name = text.rpartition("/")
    if slash and kind.lower() not in _KINDS:
        raise argparse.ArgumentTypeError(f"write NAME or {names.SHORT_NAME}/NAME, and give a namespace with -n")
    return matching(_LABEL, "is not a resource name: use lower-case letters, digits and '-'")(name)
