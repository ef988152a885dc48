"""Chooses the labels and annotations that the new objects take over."""

import re
from collections.abc import Set

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.importing.kubernetes.shapes import GivenMetadata
from dflash_operator.importing.secrets import Secrets
from dflash_operator.importing.workload import Notes

_FILLED_IN = re.compile(
    r"pod-template-hash|controller-revision-hash|apps[.]kubernetes[.]io/pod-index"
    r"|(deployment|statefulset|kubectl)[.]kubernetes[.]io/.*|cni[.]projectcalico[.]org/.*|k8s[.]v1[.]cni[.]cncf[.]io/.*status"
)
_OF_THE_OLD_WORKLOAD = re.compile(
    rf"app|app[.]kubernetes[.]io/(name|instance|component|managed-by)|(.*[.])?helm[.]sh/.*|.*[.](fluxcd|argoproj)[.]io/.*"
    rf"|external-dns[.].*|prometheus[.]io/port|checksum/.*|{re.escape(names.GROUP)}/.*"
)


def carried_metadata(given: GivenMetadata, whose: str, selected: Set[str], secrets: Secrets, notes: Notes) -> Json:
    """Drop the labels that a selector uses: with them, the old Service would send clients to an untried candidate."""
    carried: Json = {}
    for field, entries in (("labels", given.labels), ("annotations", given.annotations)):
        own = {key: value for key, value in entries.items() if not _FILLED_IN.fullmatch(key)}
        old = [key for key in own if _OF_THE_OLD_WORKLOAD.fullmatch(key) or (field == "labels" and key in selected)]
        secret = [key for key in own if key not in old and secrets.are_in({key: own[key]})]
        if old:
            notes.left_out(f"The {whose} {field} {', '.join(old)}", "they select or describe the old workload")
        if secret:
            notes.to_do(f"The {whose} {field} {', '.join(secret)} were skipped: they seem to hold secrets.")
        if kept := {key: value for key, value in own.items() if key not in (*old, *secret)}:
            carried[field] = kept
    return carried
