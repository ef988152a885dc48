"""Reads one object that has a pod template, such as a Deployment."""

from collections.abc import Iterator

from dflash_operator.importing.downloads import download_by
from dflash_operator.importing.kubernetes.labels import carried_metadata
from dflash_operator.importing.kubernetes.neighbours import Neighbours
from dflash_operator.importing.kubernetes.pods import read_pod
from dflash_operator.importing.kubernetes.shapes import (
    GivenContainer,
    GivenController,
    GivenObject,
    GivenService,
    selects,
)
from dflash_operator.importing.launches import in_container
from dflash_operator.importing.workload import EngineCommand, FileContext, Mounted, OldWorkload

_TOKEN_VOLUME = "kube-api-access-"
_USUAL_SETTINGS = {"revisionHistoryLimit": 10, "progressDeadlineSeconds": 600, "podManagementPolicy": "OrderedReady"}
_USUAL_STRATEGY = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}}


class PodOwner:
    """An object with a pod template."""

    def __init__(
        self, given: GivenObject, spec: GivenController, objects: list[GivenObject], context: FileContext
    ) -> None:
        self._given, self._spec, self._context = given, spec, context
        self._pod, self._neighbours = spec.template.spec, Neighbours(objects, given.metadata.namespace)
        self._volumes = {each.name: each.written() for each in self._pod.volumes}
        for template in spec.volume_claim_templates:
            claim = {"claimName": f"{template.metadata.name}-{given.metadata.name}-0"}
            self._volumes[template.metadata.name] = {"name": template.metadata.name, "persistentVolumeClaim": claim}

    def engine_commands(self) -> list[EngineCommand]:
        found = [(each, self._commands_of(each)) for each in self._pod.containers]
        engines = [(container, commands) for container, commands in found if commands]
        for container, commands in engines:
            workload = commands[0].workload
            if len(engines) > 1:
                workload.name, workload.title = (
                    f"{workload.name}-{container.name}",
                    f"{workload.title}/{container.name}",
                )
            read_pod(self._pod, container, workload, self._context.secrets)
            self._read_other_containers(workload, [each for each, commands in found if not commands])
            self._read_controller(workload)
            self._read_metadata(workload, container)
        return [command for _, commands in engines for command in commands]

    def _commands_of(self, container: GivenContainer) -> list[EngineCommand]:
        workload = OldWorkload(self._given.title, self._given.metadata.name or None, container.image)
        workload.mounts = list(self._mounts_of(container))
        for mounted in workload.mounts:
            workload.files |= self._neighbours.files_in(mounted)
        variables = self._neighbours.read_variables(container, workload, self._context)
        command, arguments = (
            [*map(variables.in_kubernetes, each)] for each in (container.command or [], container.args)
        )
        return in_container(command, arguments, workload, self._context)

    def _mounts_of(self, container: GivenContainer) -> Iterator[Mounted]:
        for each in container.volume_mounts:
            if not each.name.startswith(_TOKEN_VOLUME):
                yield Mounted(each.mount_path, each.written(), self._volumes.get(each.name, {}))

    def _read_other_containers(self, workload: OldWorkload, others: list[GivenContainer]) -> None:
        sidecars = [("containers", each) for each in others]
        for each in self._pod.init_containers:
            if each.others.get("restartPolicy") == "Always":
                sidecars.append(("initContainers", each))
            elif downloads := self._downloads_of(each):
                workload.downloads |= downloads
                workload.notes.left_out(f"The init container {each.name}", "the operator fetches the models")
            else:
                workload.notes.to_do(f"The init container {each.name} was skipped. If needed, copy it to podTemplate.")
        for field, each in sidecars:
            mounts = list(self._mounts_of(each))
            written = each.written() | {"volumeMounts": [mounted.mount for mounted in mounts]}
            container = {"name": each.name} | {key: value for key, value in written.items() if value not in ({}, [])}
            workload.sidecars.append((field, container, [mounted.volume for mounted in mounts]))
        mounted = {mount.name for each in self._pod.containers for mount in each.volume_mounts}
        for name in (name for name in self._volumes if name not in mounted and not name.startswith(_TOKEN_VOLUME)):
            workload.notes.left_out(f"The volume {name}", "the engine does not mount it")

    def _downloads_of(self, container: GivenContainer) -> dict[str, str]:
        scratch = OldWorkload(self._given.title)
        variables = self._neighbours.read_variables(container, scratch, self._context)
        words = [variables.in_kubernetes(each) for each in (*(container.command or ()), *container.args)]
        in_container(words, [], scratch, self._context)
        return download_by(words) | scratch.downloads

    def _read_controller(self, workload: OldWorkload) -> None:
        workload.spec["replicas"] = self._spec.replicas
        for key, value in self._spec.others.items():
            match key, value:
                case "strategy", {"type": "Recreate"}:
                    workload.spec["rollout"] = {"strategy": "Replace"}
                case _ if value not in (_USUAL_SETTINGS.get(key), _USUAL_STRATEGY):
                    workload.notes.left_out(key, "the operator replaces pods as spec.rollout says")
        if self._given.kind == "DaemonSet":
            workload.notes.to_do("A DaemonSet has a pod on each node. Set replicas to the number that you need.")

    def _read_metadata(self, workload: OldWorkload, container: GivenContainer) -> None:
        template, secrets, notes = self._spec.template.metadata, self._context.secrets, workload.notes
        given_services = (each for each in self._neighbours.objects if each.kind == "Service")
        services = [(each, GivenService.read(f"the spec of {each.title}", each.spec)) for each in given_services]
        services = [(each, service) for each, service in services if selects(service.selector, template.labels)]
        selector = self._spec.selector
        selected = {*selector.match_labels, *(str(each.get("key")) for each in selector.match_expressions)}
        selected.update(key for _, service in services for key in service.selector)
        workload.metadata = {"namespace": self._given.metadata.namespace}
        if self._given.kind != "Pod":
            workload.metadata |= carried_metadata(
                self._given.metadata, f"{self._given.kind}'s", selected, secrets, notes
            )
        workload.spec["podTemplate"] = {"metadata": carried_metadata(template, "pod's", selected, secrets, notes)}
        named_ports = {each.name: str(each.container_port) for each in container.ports}
        for each, service in services:
            like = {"type": service.type} if service.type in ("NodePort", "LoadBalancer") else {}
            like |= carried_metadata(each.metadata, "Service's", set(), secrets, notes)
            if "loadBalancerSourceRanges" in service.others or "loadBalancerClass" in service.others:
                like.pop("type", None)
                notes.to_do("The new Service is internal, since spec.service has no source ranges or class.")
            for port in (port.target_port or port.port for port in service.ports):
                workload.services.setdefault(named_ports.get(port, port), like)
        workload.may_have_a_service = not services
