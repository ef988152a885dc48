"""Converts one engine's command, with its workload, into a DFlashDeployment."""

import copy
import posixpath

from dflash_operator.api import names
from dflash_operator.api.model import Json
from dflash_operator.api.spec import Engine, Spec
from dflash_operator.engines.dialects.registry import DIALECTS
from dflash_operator.engines.profile import release_of_image, spell
from dflash_operator.engines.registry import PROFILES
from dflash_operator.importing import credentials, extra_arguments, sizes
from dflash_operator.importing.buckets import carry_bucket_access
from dflash_operator.importing.command_line import read_options
from dflash_operator.importing.conversion import Conversion
from dflash_operator.importing.environment import carry_environment
from dflash_operator.importing.mounts import carry_mounts
from dflash_operator.importing.naming import ResourceNames
from dflash_operator.importing.sidecars import carry_sidecars
from dflash_operator.importing.sources import source_of
from dflash_operator.importing.speculation import carry_speculation
from dflash_operator.importing.validity import valid_spec
from dflash_operator.importing.variables import is_known, why_unknown
from dflash_operator.importing.workload import CannotImportError, EngineCommand, FileContext, Notes


def convert(
    command: EngineCommand, free_names: ResourceNames, context: FileContext, target: str | None, drafter: str | None
) -> tuple[Json, Notes]:
    """`target` and `drafter` are the URIs that the user gave."""
    workload, dialect = copy.deepcopy(command.workload), DIALECTS[command.engine]
    options = read_options(command.arguments, dialect, workload)
    if not (model := options.take_text(*dialect.model) or target):
        raise CannotImportError("it names no model: add one, with the ConfigMap of any --config, or give --target URI")
    is_plain = is_known(model) and not context.secrets.are_in(model)
    wish = workload.name or posixpath.basename((model if is_plain else target or "model").rstrip("/"))
    name = free_names.like(wish, workload.notes)
    conversion = Conversion(name, command.engine, dialect, options, dict(command.env), workload, context.secrets)

    credentials.notice_secrets(conversion)
    credentials.carry_credentials(conversion)
    extra_arguments.skip_unknown_values(conversion)
    conversion.spec["target"] = source_of(conversion, "target", model, options.take_text("--revision"), target)
    _carry_served_names(conversion, model)
    _carry_service(conversion)
    _carry_image(conversion)
    carry_speculation(conversion, model, drafter)
    carry_bucket_access(conversion)
    sizes.carry_gpus(conversion)
    sizes.carry_limits(conversion)
    extra_arguments.carry_parsers(conversion)
    extra_arguments.carry_extra_arguments(conversion, model)
    carry_environment(conversion)
    carry_sidecars(conversion)
    carry_mounts(conversion)
    credentials.note_new_secret(conversion)
    return _manifest(conversion), workload.notes


def _carry_served_names(conversion: Conversion, model: str) -> None:
    """Without the flag, clients know the model by its argument, even if that is a path."""
    given = conversion.options.take("--served-model-name")
    served = given[-1].values if given and given[-1].values else [model]
    shown = [each for each in served if is_known(each) and not conversion.secrets.are_plainly_in(each)]
    if shown != served:
        conversion.notes.to_do(
            "A model name is unknown or looks like a secret. Add it to servedModelNames for clients."
        )
    conversion.spec["servedModelNames"] = shown


def _carry_service(conversion: Conversion) -> None:
    # A Service that leads to a sidecar may be all that keeps the engine private.
    port = "".join(conversion.options.peek("--port")) or str(conversion.dialect.port)
    if service := conversion.workload.services.get(port):
        conversion.spec["service"] = service
        if "type" in service:
            conversion.notes.changed(f"The new Service is a {service['type']} too, with an address of its own.")
    if conversion.workload.may_have_a_service and conversion.name == conversion.workload.name:
        conversion.notes.to_do(f"The resource gets a Service named {conversion.name}. If that exists, give --name.")
    if (replicas := conversion.spec.get("replicas")) and replicas != 1:
        conversion.notes.to_do("All pods share one node, unless you set storage.accessMode: ReadWriteMany.")


def _carry_image(conversion: Conversion) -> None:
    image, notes, profile = conversion.workload.image, conversion.notes, PROFILES[conversion.engine_name]
    conversion.engine["name"] = conversion.engine_name
    if not image:
        notes.changed(f"The operator's default image of {profile.title} runs. For today's version, set engine.image.")
    elif not is_known(image) or conversion.secrets.are_plainly_in(image):
        why = "it seems to hold a login" if is_known(image) else why_unknown(image)
        notes.to_do(f"The image was skipped, so the operator's default runs: {why}.")
    else:
        conversion.engine["image"] = image
        if not (release := release_of_image(image)):
            notes.to_do("The image's tag is not a version. Pin one, or write it in engine.version for preflight.")
        elif release < profile.oldest_known:
            notes.to_do(
                f"The image's tag is before {profile.title} {spell(profile.oldest_known)}, and may refuse the"
                " operator's arguments. Use a newer image, or if the tag is not the version, set engine.version."
            )


def _manifest(conversion: Conversion) -> Json:
    workload, spec = conversion.workload, conversion.spec
    if workload.container:
        workload.pod.setdefault("containers", []).insert(0, {"name": names.ENGINE_CONTAINER, **workload.container})
    spec["podTemplate"] = _present(spec.get("podTemplate", {}) | {"spec": workload.pod})
    spec["engine"], spec["speculation"] = _ordered(spec["engine"], Engine), _present(spec["speculation"])
    return {
        "apiVersion": names.API_VERSION,
        "kind": names.KIND,
        "metadata": _present({"name": conversion.name, **workload.metadata}),
        "spec": valid_spec(_ordered(spec, Spec), conversion.notes),
    }


def _ordered(fields: Json, model: type[Spec | Engine]) -> Json:
    order = [each.alias for each in model.model_fields.values()]
    return _present({key: fields[key] for key in order if key in fields} | fields)


def _present(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value not in (None, {}, [])}
