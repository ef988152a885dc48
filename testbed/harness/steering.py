"""Requests as a script without the plugin makes them: with kubectl annotate."""

import uuid

from dflash_operator.api.requests import SteeringRequest


def ask(resource, verb):
    """Make a request about the revision that the status shows, and return the status that accepts it."""
    revision = resource.status["candidateRevision" if verb in ("promote", "abort") else "servingRevision"]
    request = SteeringRequest.about(verb, revision, uuid.uuid4().hex)
    resource.kubectl("annotate", "--overwrite", "dfd", resource.name, f"{request.annotation}={request.value}")

    def answer_in(status):
        return next((each for each in status.get("requests", ()) if each["value"] == request.value), None)

    status = resource.wait(answer_in)
    assert answer_in(status)["accepted"], answer_in(status)["message"]
    return status


def wait_for_restart(resource, replicas=1):
    return resource.wait(lambda status: "podsToRestart" not in status and status["readyReplicas"] == replicas)
