"""etcd, the API server, the controller manager and the scheduler."""

import time

from .api import Api, ApiError
from .credentials import Credentials

START_TIMEOUT = 180

# Left out: node lifecycle, since no node sends heartbeats, and endpoints, which refuse loopback addresses.
CONTROLLERS = [
    "clusterrole-aggregation-controller",
    "deployment-controller",
    "disruption-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "pod-garbage-collector-controller",
    "replicaset-controller",
    "resourceclaim-controller",
    "resourcequota-controller",
    "serviceaccount-controller",
    "statefulset-controller",
    "ttl-after-finished-controller",
]

# etcd takes this for a socket file of that name in its working folder: no port, and closed to other users.
ETCD_URL = "unix://etcd:2379"


class ControlPlane:
    controllers = CONTROLLERS
    server_names = ("127.0.0.1",)
    node_options = (
        "--disable-admission-plugins=TaintNodesByCondition",  # Nothing would lift the not-ready taint.
        "--kubelet-preferred-address-types=InternalIP",
    )

    def __init__(self, workspace, binaries, port):
        self._workspace = workspace
        self._binaries = binaries
        self._port = port
        self._folder = workspace.folder / "control-plane"
        self._folder.mkdir()
        self._processes = {}
        self.credentials = Credentials(self._folder / "pki", self.server_names)
        self.api = Api(f"https://127.0.0.1:{port}", self.credentials.client_context())
        self.kubeconfig = self.credentials.write_kubeconfig(workspace.folder / "kubeconfig", self.api.url)

    def start_api(self):
        self._start_etcd()
        self._start_api_server()
        self.wait_for("/readyz")

    def start(self):
        self.start_api()
        self._start_controllers()
        self._run_client("kube-scheduler")
        self.wait_for("/api/v1/namespaces/default/serviceaccounts/default")

    def restart_controllers(self):
        process = self._processes["kube-controller-manager"]
        process.kill()
        process.wait()
        self._start_controllers()

    def restart_api_server(self):
        process = self._processes["kube-apiserver"]
        process.kill()
        process.wait()
        self._start_api_server()
        self.wait_for("/readyz")

    def wait_for(self, path):
        """Return once the path can be read. Fail at once, with its log, if a component has died."""
        deadline = time.monotonic() + START_TIMEOUT
        while True:
            try:
                return self.api.get(path)
            except ApiError as error:
                for name, process in self._processes.items():
                    if process.poll() is not None:
                        log = self._log(name).read_text(errors="replace")[-3000:]
                        raise RuntimeError(f"{name} exited with status {process.returncode}:\n{log}") from None
                if time.monotonic() > deadline:
                    raise TimeoutError(f"gave up after {START_TIMEOUT} s: {error}") from None
            time.sleep(0.05)

    def _start_etcd(self):
        self._run(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={ETCD_URL}",
            f"--advertise-client-urls={ETCD_URL}",
            "--listen-peer-urls=unix://etcd:2380",
            "--unsafe-no-fsync",
            "--heartbeat-interval=10",  # A lone member still waits out an election before it serves.
            "--election-timeout=100",
        )

    def _start_api_server(self):
        credentials = self.credentials
        self._run(
            "kube-apiserver",
            f"--etcd-servers={ETCD_URL}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self._port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            "--allow-privileged",  # As on real clusters. The local node grants no privilege.
            "--enable-priority-and-fairness=false",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",  # As on OpenShift.
            f"--client-ca-file={credentials.authority}",
            f"--tls-cert-file={credentials.server}",
            f"--tls-private-key-file={credentials.server}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={credentials.token_key}",
            f"--service-account-signing-key-file={credentials.token_key}",
            *self.node_options,
            f"--kubelet-certificate-authority={credentials.authority}",
            f"--kubelet-client-certificate={credentials.admin}",
            f"--kubelet-client-key={credentials.admin}",
        )

    def _start_controllers(self):
        controllers, authority = ",".join(self.controllers), self.credentials.authority
        self._run_client("kube-controller-manager", f"--controllers={controllers}", f"--root-ca-file={authority}")

    def _run_client(self, name, *arguments):
        common = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500"]
        self._run(name, *common, *arguments)

    def _run(self, name, *arguments):
        env = {"HOME": self._folder, "GOGC": "400"}  # Memory is cheaper here than time in the garbage collector.
        self._processes[name] = self._workspace.spawn(
            [self._binaries / name, *arguments], log=self._log(name), env=env, cwd=self._folder
        )

    def _log(self, name):
        return self._folder / f"{name}.log"
