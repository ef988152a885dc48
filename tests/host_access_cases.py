"""podTemplates that reach the node, by the field that does it, and some that only look as if they might."""


def _engine(**fields):
    return {"spec": {"containers": [{"name": "engine", **fields}]}}


def _context(**fields):
    return _engine(securityContext=fields)


def _volume(**source):
    return {"spec": {"volumes": [{"name": "extra", **source}]}}


_ADDED = {"name": "extra", "image": "extra", "securityContext": {"privileged": True}}
_APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/engine"

REFUSED_BY_BASELINE = {
    "volumes[0].hostPath": _volume(hostPath={"path": "/data"}),
    "hostNetwork": {"spec": {"hostNetwork": True}},
    "hostPID": {"spec": {"hostPID": True}},
    "hostIPC": {"spec": {"hostIPC": True}},
    "spec.containers[0].securityContext.privileged": _context(privileged=True, allowPrivilegeEscalation=True),
    "initContainers[0].securityContext.privileged": {"spec": {"initContainers": [_ADDED]}},
    "capabilities.add[1]": _context(capabilities={"add": ["CHOWN", "SYS_ADMIN"]}),
    "capabilities.add[0]": _context(capabilities={"add": ["all"]}),
    "procMount": {"spec": _context(procMount="Unmasked")["spec"] | {"hostUsers": False}},
    "spec.securityContext.seccompProfile.type": {
        "spec": {"securityContext": {"seccompProfile": {"type": "Unconfined"}}}
    },
    "appArmorProfile.type": _context(appArmorProfile={"type": "Unconfined"}),
    "annotations[container.apparmor": {"metadata": {"annotations": {_APP_ARMOR: "unconfined"}}},
    "seLinuxOptions.type": _context(seLinuxOptions={"type": "spc_t"}),
    "seLinuxOptions.user": _context(seLinuxOptions={"user": "system_u"}),
    "seLinuxOptions.role": _context(seLinuxOptions={"role": "system_r"}),
    "ports[0].hostPort": _engine(ports=[{"containerPort": 9000, "hostPort": 9000}]),
    "livenessProbe.httpGet.host": _engine(livenessProbe={"httpGet": {"host": "127.0.0.1"}}),
    "postStart.httpGet.host": _engine(lifecycle={"postStart": {"httpGet": {"host": "127.0.0.1", "port": 9000}}}),
}
REFUSED = REFUSED_BY_BASELINE | {
    "volumes[0].gitRepo": _volume(gitRepo={}),
    "volumes[0].flexVolume": _volume(flexVolume={"driver": "a/b"}),
    "windowsOptions.hostProcess": _context(windowsOptions={"hostProcess": True}),
}
ALLOWED_BY_BASELINE = {
    "what is switched off": {"spec": _context(privileged=False)["spec"] | {"hostPID": False, "hostNetwork": None}},
    "root in the container": _context(runAsUser=0, runAsNonRoot=False, capabilities={"add": ["CHOWN"]}),
    "a level of SELinux": _context(seLinuxOptions={"level": "s0:c1,c2"}),
    "a profile of the node's": _context(seccompProfile={"type": "Localhost", "localhostProfile": "engine.json"}),
    "a claim": _volume(persistentVolumeClaim={"claimName": "data"}),
    "a port": _engine(ports=[{"containerPort": 9000}]),
    "host aliases": {"spec": {"hostAliases": [{"ip": "127.0.0.1", "hostnames": ["hub"]}]}},
}
ALLOWED = ALLOWED_BY_BASELINE | {"what RDMA and NUMA need": _context(capabilities={"add": ["IPC_LOCK", "SYS_NICE"]})}
