"""Carries the API key and the hub's token over as references to Secrets."""

import shlex

from dflash_operator.api.model import Json
from dflash_operator.engines.registry import ENGINES
from dflash_operator.importing.conversion import Conversion
from dflash_operator.importing.secrets import names_a_secret
from dflash_operator.importing.variables import unknown

_HUB_TOKEN_VARIABLES = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HUGGINGFACE_HUB_TOKEN")


def carry_credentials(conversion: Conversion) -> None:
    env, dialect = conversion.env, conversion.dialect
    key_variable = ENGINES[conversion.engine_name].api_key_variable
    for flag, variable in {"--api-key": key_variable, **dialect.secret_flags}.items():
        for option in conversion.options.take(flag)[-1:]:
            # With no value, as after a variable that is empty here, the key is still asked for.
            _move_to_variable(conversion, option.values[0] if option.values else unknown(), variable)
            if len(option.values) > 1:
                conversion.notes.to_do(
                    f"{flag} has several values, and the operator takes one. Move all clients to it."
                )
    if reference := _reference(conversion, key_variable):
        conversion.engine["apiKeySecretRef"] = reference
    for variable in _HUB_TOKEN_VARIABLES:
        if "hfTokenSecretRef" not in conversion.spec and (reference := _reference(conversion, variable)):
            conversion.spec["hfTokenSecretRef"] = reference
        elif env.pop(variable, None):
            conversion.notes.left_out(variable, "hfTokenSecretRef has the hub's token")


def notice_secrets(conversion: Conversion) -> None:
    for option in conversion.options.remaining:
        for secret in (value for value in option.values if names_a_secret(option.name, value)):
            # It may have been put together from variables.
            parts = (value for value in conversion.env.values() if len(value) > 3 and value in secret)
            conversion.secrets.add([secret, *parts])
    for name, value in conversion.env.items():
        conversion.secrets.notice(name, value)


def note_new_secret(conversion: Conversion) -> None:
    if conversion.secret_keys:
        namespace = conversion.workload.metadata.get("namespace")
        words = [
            f"kubectl create secret generic {conversion.secret_name}",
            *([f"--namespace={shlex.quote(namespace)}"] if namespace else []),
            *(f"--from-literal={key}=..." for key in conversion.secret_keys),
        ]
        conversion.notes.to_do(f"Put the secret values, which are not printed, in a Secret: {' '.join(words)}")


def _move_to_variable(conversion: Conversion, value: str, variable: str) -> None:
    """Let the variable stand for a flag, which wins over it. The variables that the flag was made of go."""
    env = conversion.env
    for name in [name for name, each in env.items() if each == value and names_a_secret(name, each)]:
        if name not in _HUB_TOKEN_VARIABLES:
            del env[name]
    env[variable] = value


def _reference(conversion: Conversion, variable: str) -> Json | None:
    if not (value := conversion.env.pop(variable, "")):
        return None
    match conversion.source_of(variable, value):
        case {"secretKeyRef": {"name": name, "key": key}}:
            return {"name": name, "key": key}
    return conversion.in_new_secret(variable)
