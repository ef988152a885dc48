"""dflashctl operator"""

import argparse
import asyncio
import logging
import sys
from pathlib import Path

import yaml
from prometheus_client import start_http_server
from pydantic import ValidationError

from dflash_operator.api.model import Json
from dflash_operator.api.reports import ExitStatus
from dflash_operator.api.site import Site


class _WrongUsage(Exception):
    pass


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--settings", type=Path, metavar="FILE", help="the site's settings, as YAML")
    parser.add_argument("--job-image", metavar="IMAGE", help="an image with dflashctl, if the settings name none")
    parser.add_argument("--kubeconfig", metavar="FILE", help="by default $KUBECONFIG, the pod's account or ~/.kube")
    parser.add_argument("--context", help="the kubeconfig's context to use")
    parser.add_argument("--metrics-host", default="127.0.0.1", metavar="HOST", help="default: %(default)s")
    parser.add_argument("--metrics-port", type=int, default=8080, metavar="PORT", help="default: %(default)s")
    parser.add_argument("-v", "--verbose", action="store_true", help="also log each action")


def run(options: argparse.Namespace) -> int:
    # These take seconds to import, which --help should not wait for.
    from dflash_operator.kube.client import ApiError, Client, NoCredentials
    from dflash_operator.kube.metrics import Metrics
    from dflash_operator.kube.operator import run_operator

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("dflash_operator").setLevel(logging.DEBUG if options.verbose else logging.INFO)
    metrics = Metrics()
    try:
        site = _read_site(options)
        try:
            start_http_server(options.metrics_port, options.metrics_host, registry=metrics.registry)
        except (OSError, OverflowError) as error:
            raise _WrongUsage(f"cannot serve metrics ({error}): choose another --metrics-port") from error
        asyncio.run(run_operator(Client(options.kubeconfig, options.context), site, metrics))
    except (_WrongUsage, NoCredentials) as error:
        print(f"error: {error}", file=sys.stderr)
        return ExitStatus.WRONG_USAGE
    except ApiError as error:
        cause = "the cluster has no DFlashDeployment CRD: run kubectl apply -f crds/" if error.status == 404 else error
        print(f"error: {cause}", file=sys.stderr)
        return ExitStatus.COULD_NOT_FIND_OUT
    return ExitStatus.FINE


def _read_site(options: argparse.Namespace) -> Site:
    settings = _read_settings(options.settings) if options.settings else {}
    if options.job_image:
        settings["jobImage"] = options.job_image
    if "jobImage" not in settings:
        raise _WrongUsage("give --job-image, or jobImage in the settings: an image with dflashctl on its PATH")
    try:
        return Site.model_validate(settings)
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        known = ", ".join(field.alias or name for name, field in Site.model_fields.items())
        raise _WrongUsage(f"{options.settings}: {problems}. The settings are {known}") from error


def _read_settings(path: Path) -> Json:
    try:
        settings = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise _WrongUsage(f"cannot read {path}: {error.strerror}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise _WrongUsage(f"{path} is not valid YAML: {error}") from error
    if not isinstance(settings, dict):
        raise _WrongUsage(f"{path} must hold lines such as jobImage: registry/dflash-operator:tag")
    return settings
