"""Readers for fields that many kinds share."""

from datetime import datetime

from kubernetes.utils.quantity import parse_quantity
from pydantic import ValidationError

from dflash_operator.api.model import Json
from dflash_operator.api.names import ENGINE_CONTAINER, TAKEOVER_ANNOTATION
from dflash_operator.api.reports import JobMessage
from dflash_operator.rollout.model.capacity import Amounts
from dflash_operator.rollout.model.observed import Takeover
from dflash_operator.rollout.model.obstacle import Obstacle


def condition(body: Json, kind: str, status: str = "True") -> Json | None:
    conditions = body.get("status", {}).get("conditions") or ()
    return next((each for each in conditions if each["type"] == kind and each["status"] == status), None)


def time_of(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def created_at(body: Json) -> datetime:
    return datetime.fromisoformat(body["metadata"]["creationTimestamp"])


def amounts(quantities: Json) -> Amounts:
    return {name: float(parse_quantity(quantity)) for name, quantity in quantities.items()}


def parse_message(terminated: Json) -> JobMessage | None:
    try:
        return JobMessage.model_validate_json(terminated.get("message", ""))
    except ValidationError:
        return None


def takeover_of(pod_or_template: Json) -> Takeover | None:
    note = pod_or_template["metadata"].get("annotations", {}).get(TAKEOVER_ANNOTATION)
    try:
        return Takeover.model_validate_json(note) if note else None
    except ValidationError:
        return None


def image_edits(pod: Json) -> list[Json]:
    """Return the managedFields entries of whoever changed an image after the pod was made.

    Comparing the image with the template's would mistake a webhook's mirror for an edit.
    """

    def edits_an_image(fields: Json) -> bool:
        made_the_pod = "f:generateName" in fields.get("f:metadata", {})
        containers = fields.get("f:spec", {}).get("f:containers", {})
        return not made_the_pod and "f:image" in containers.get(f'k:{{"name":"{ENGINE_CONTAINER}"}}', {})

    return [entry for entry in pod["metadata"].get("managedFields", ()) if edits_an_image(entry.get("fieldsV1", {}))]


def warning_about(body: Json, warnings: dict[str, Json], subject: str) -> Obstacle | None:
    event = warnings.get(body["metadata"]["uid"])
    return Obstacle(event["reason"], f"{subject}: {event['message']}", created_at(event)) if event else None
