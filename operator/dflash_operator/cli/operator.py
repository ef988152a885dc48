import argparse
import asyncio
import contextlib
import gc
import ipaddress
import logging
import re
import sys
from pathlib import Path

import yaml
from pydantic import ValidationError

from dflash_operator.api.model import Json
from dflash_operator.api.reports import ExitStatus
from dflash_operator.api.site import Site
from dflash_operator.api.text import harmless
from dflash_operator.api.values import parse_duration
from dflash_operator.cli.argument_types import matching
from dflash_operator.models.faults import InputError

_NAME = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_BAD_SETTINGS = "BadSettings"
_NO_CRD = "the cluster has no DFlashDeployment CRD: install the chart, or run kubectl apply -f crds/"

_namespace = matching(_NAME, "is not a namespace; give the option once for each namespace")
_lease = matching(rf"{_NAME}/{_NAME}(\.{_NAME})*", "must be NAMESPACE/NAME, such as dflash-system/dflash-operator")


class _OneLineEach(logging.Formatter):
    """Escapes control codes, since messages quote engines' logs and labels."""

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return harmless(super().formatMessage(record))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--settings", type=Path, metavar="FILE", help="the site's settings, as YAML")
    parser.add_argument("--job-image", metavar="IMAGE", help="an image with dflashctl, if the settings name none")
    parser.add_argument("--kubeconfig", metavar="FILE", help="by default $KUBECONFIG, the pod's account or ~/.kube")
    parser.add_argument("--context", help="the kubeconfig's context to use")
    parser.add_argument("--namespace", type=_namespace, action="append", default=[], help="watch only this; repeatable")
    parser.add_argument("--lease", type=_lease, metavar="NAMESPACE/NAME", help="act only while holding this Lease")
    for flag, default, meaning in (
        ("--lease-duration", "15s", "how long another replica waits for a renewal before it takes the Lease"),
        ("--lease-renew-deadline", "10s", "how long the leader goes on with no renewal, before it exits"),
        ("--lease-retry-period", "2s", "the pause between renewals"),
    ):
        parser.add_argument(
            flag, type=_seconds, default=default, metavar="DURATION", help=f"{meaning}; default: {default}"
        )
    pod_ips = "this pod's addresses, from which it learns the cluster's IP families"
    parser.add_argument("--pod-ips", type=_families, default=[], metavar="IP,IP", help=pod_ips)
    resync = "how often to list objects again, in case a watch missed a change; default: %(default)s"
    parser.add_argument("--resync", type=_seconds, default="1m", metavar="DURATION", help=resync)
    parser.add_argument("--metrics-host", default="127.0.0.1", metavar="HOST", help="default: %(default)s")
    parser.add_argument("--metrics-port", type=int, default=8080, metavar="PORT", help="default: %(default)s")
    parser.add_argument("-v", "--verbose", action="store_true", help="also log each action")


def run(options: argparse.Namespace) -> int:
    # These take seconds to import, which --help should not wait for.
    from dflash_operator.controller.lease import LeaseLost, Timing
    from dflash_operator.controller.metrics import Metrics
    from dflash_operator.controller.operator import Options, run_operator
    from dflash_operator.controller.snapshot import Key
    from dflash_operator.kube.client import ApiError, Client

    handler = logging.StreamHandler()
    handler.setFormatter(_OneLineEach("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("dflash_operator").setLevel(logging.DEBUG if options.verbose else logging.INFO)
    _raise_open_file_limit()
    # Otherwise each large listing makes the garbage collector scan every imported module again.
    gc.freeze()
    gc.set_threshold(20_000)
    client = Client(options.kubeconfig, options.context, options.namespace)
    lease = Key(*options.lease.split("/")) if options.lease else None
    try:
        site, timing = _read_site(options), Timing.of(*_lease_timings(options))
        # Here a socket on :: takes no IPv4 connections, so each family needs its own.
        is_wildcard = options.metrics_host == "0.0.0.0" and "IPv6" in site.ip_families
        hosts = [options.metrics_host, *(["::"] if is_wildcard else [])]
        running = Options(lease, (hosts, options.metrics_port), options.resync, timing)
        asyncio.run(run_operator(client, site, Metrics(), running))
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return ExitStatus.WRONG_USAGE
    except (ApiError, LeaseLost) as error:
        print(f"error: {_NO_CRD if isinstance(error, ApiError) and error.status == 404 else error}", file=sys.stderr)
        return ExitStatus.COULD_NOT_FIND_OUT
    return ExitStatus.FINE


def _raise_open_file_limit() -> None:
    """Raise the soft limit on open files. Each scraped pod needs a socket, and some runtimes allow only 1,024."""
    import resource  # Windows lacks this module, and --help must work there.

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _seconds(text: str) -> float:
    if not re.fullmatch("([0-9]{1,6}[hms])+", text) or not parse_duration(text):
        raise argparse.ArgumentTypeError(f"{text!r} must be a duration above zero, such as 90s or 5m")
    return parse_duration(text).total_seconds()


def _families(addresses: str) -> list[str]:
    try:
        return [f"IPv{ipaddress.ip_address(each).version}" for each in addresses.split(",") if each]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{addresses!r} must be IP addresses, with commas between them") from None


def _lease_timings(options: argparse.Namespace) -> tuple[int, float, float]:
    duration, deadline, pause = options.lease_duration, options.lease_renew_deadline, options.lease_retry_period
    if not duration > deadline > pause:
        raise InputError(
            _BAD_SETTINGS,
            f"the Lease's duration ({duration:g}s) must be longer than its renew deadline ({deadline:g}s), and that"
            f" longer than its retry period ({pause:g}s)",
        )
    return int(duration), deadline, pause


def _read_site(options: argparse.Namespace) -> Site:
    settings = _read_settings(options.settings) if options.settings else {}
    if options.job_image:
        settings["jobImage"] = options.job_image
    if options.pod_ips:
        settings.setdefault("ipFamilies", options.pod_ips)
    if "jobImage" not in settings:
        raise InputError(_BAD_SETTINGS, "give --job-image, or jobImage in the settings: an image with dflashctl")
    try:
        return Site.model_validate(settings)
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        known = ", ".join(field.alias or name for name, field in Site.model_fields.items())
        raise InputError(_BAD_SETTINGS, f"{options.settings}: {problems}. The settings are {known}") from error


def _read_settings(path: Path) -> Json:
    try:
        settings = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise InputError(_BAD_SETTINGS, f"cannot read {path}: {error.strerror}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(_BAD_SETTINGS, f"{path} is not valid YAML: {error}") from error
    if not isinstance(settings, dict):
        raise InputError(_BAD_SETTINGS, f"{path} must hold lines such as jobImage: registry/dflash-operator:tag")
    return settings
