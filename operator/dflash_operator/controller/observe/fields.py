"""Readers for fields that many kinds share."""

from datetime import datetime

from kubernetes.utils.quantity import parse_quantity
from pydantic import ValidationError

from dflash_operator.api.model import Json
from dflash_operator.api.reports import JobMessage
from dflash_operator.rollout.model.capacity import Amounts
from dflash_operator.rollout.model.world import Obstacle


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


def warning_about(body: Json, warnings: dict[str, Json], subject: str) -> Obstacle | None:
    event = warnings.get(body["metadata"]["uid"])
    return Obstacle(event["reason"], f"{subject}: {event['message']}", created_at(event)) if event else None
