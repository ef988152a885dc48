"""dflashctl check: preflight, with or without a cluster."""

import argparse
import json
import sys
from pathlib import Path

from dflash_operator.api.model import Json
from dflash_operator.api.reports import CheckReport, ExitStatus, JobMessage
from dflash_operator.cli.check_manifests import parse_spec, read_manifests
from dflash_operator.cli.check_models import check_models
from dflash_operator.cli.check_requests import CheckRequest, add_setup_arguments, from_flags, from_spec
from dflash_operator.cli.model_arguments import add_model_arguments, parse_commit
from dflash_operator.cli.plugin.terminal import paragraph
from dflash_operator.cli.reporting import add_output_arguments, leave_message, reporting_faults
from dflash_operator.cli.secret_arguments import add_secret_arguments
from dflash_operator.models.faults import FaultError, InputError
from dflash_operator.models.limits import in_units


def add_arguments(parser: argparse.ArgumentParser) -> None:
    given = parser.add_mutually_exclusive_group()
    given.add_argument("-f", "--filename", action="append", metavar="FILE", help="manifests to check; - is stdin")
    given.add_argument("--spec", metavar="JSON", help="check one resource's spec, as the preflight Job does")
    add_model_arguments(parser)
    parser.add_argument("--fallback-drafter-commit", type=parse_commit, metavar="COMMIT", help="pin that drafter to it")
    parser.add_argument("--store", type=Path, metavar="DIR", help="read pinned or packed models from this store")
    parser.add_argument("--allow-host-path", action="store_true", help="the cluster sets site.allowHostPath")
    add_setup_arguments(parser)
    add_secret_arguments(parser)
    add_output_arguments(parser)


@reporting_faults
def run(options: argparse.Namespace) -> ExitStatus:
    requests = _requests(options)
    if len(requests) > 1:
        return _check_several(options, requests)
    report = check_models(options, requests[0])
    leave_message(options, JobMessage(check=report))
    print(json.dumps(report.to_json(), indent=2) if options.output == "json" else as_text(requests[0], report))
    return _status(report)


def _requests(options: argparse.Namespace) -> list[CheckRequest]:
    if options.filename:
        found = [each for file in options.filename for each in read_manifests(file)]
        return [from_spec(options, each.spec, each.name, allow_host_path=options.allow_host_path) for each in found]
    if options.spec is not None:
        # The operator has already applied the site's rule on host paths.
        return [from_spec(options, parse_spec(options.spec))]
    if options.target:
        return [from_flags(options)]
    raise InputError("WrongUsage", "give --target MODEL, with --drafter MODEL if there is one, or -f MANIFEST")


def _check_several(options: argparse.Namespace, requests: list[CheckRequest]) -> ExitStatus:
    """Check each resource. A fault in one does not stop the others from being checked."""
    if options.target_commit or options.drafter_commit or options.termination_log:
        raise InputError("WrongUsage", "commits and --termination-log are for one resource, and there are several")
    results: list[Json] = []
    status = ExitStatus.FINE
    for request in requests:
        try:
            report = check_models(options, request)
        except FaultError as error:
            status = max(status, error.status)
            results.append({"name": request.name, "fault": error.fault.to_json()})
            print(f"error: {request.name}: {error}", file=sys.stderr)
            continue
        status = max(status, _status(report))
        results.append({"name": request.name} | report.to_json())
        if options.output == "text":
            print(as_text(request, report), end="\n\n", flush=True)
    if options.output == "json":
        findings = [f | {"resource": result["name"]} for result in results for f in result.get("findings", ())]
        print(json.dumps({"ok": status is ExitStatus.FINE, "findings": findings, "resources": results}, indent=2))
    return status


def _status(report: CheckReport) -> ExitStatus:
    return ExitStatus.FINE if report.ok else ExitStatus.NEGATIVE_VERDICT


def as_text(request: CheckRequest, report: CheckReport) -> str:
    lines = [f"resource {request.name}"] if request.name else []
    models = {"target": (request.target, report.target), "drafter": (request.drafter, report.drafter)}
    for role, (address, model) in models.items():
        if model:
            size = f", {in_units(model.size)}" if model.size else ""
            lines.append(f"{role:8} {address} at {model.commit[:12]}{size}")
    tokens = f", {report.num_speculative_tokens} tokens" if report.num_speculative_tokens else ""
    unused = "; the drafter is not used" if request.drafter and not report.drafter else ""
    if not report.deferred:
        lines.append(f"method   {report.method}{tokens}{unused}")
    for finding in report.findings:
        lines += ["", f"{finding.severity} {finding.code}", *paragraph(f"{finding.message}\nFix: {finding.fix}")]
    severities = [finding.severity for finding in report.findings]
    counts = ", ".join(f"{n} {word}{'s' * (n != 1)}" for word in ("error", "warning") for n in [severities.count(word)])
    verdict = "Refused" if not report.ok else "Not checked yet" if report.deferred else "Passed"
    return "\n".join([*lines, "", f"{verdict}: {counts}."])
