"""What the operator relies on in a kubelet. tests/vm runs this on the real one, and CI on the local node."""

import pytest

from testbed.local_cluster.polling import eventually
from testbed.standins.webhook import sidecar

_SECONDS = 300
_AS_USER = {"runAsUser": 65532, "runAsGroup": 65532, "fsGroup": 65532}
_WRITE = 'touch "$0/file"'


class KubeletContract:
    """A subclass needs a `bench` fixture whose cluster has a node, an `image` that runs as root, and a `deadline`:
    the seconds in which a pod surely starts.
    """

    @pytest.fixture(autouse=True)
    def _prepare(self, bench):
        self.bench = bench
        bench.enforce_pod_security("privileged")

    def container(self, *command, name="main", **fields):
        return {"name": name, "image": self.image, "command": list(command), **fields}

    def run(self, *containers, change=lambda pod: None, **spec):
        usual = {"restartPolicy": "Never", "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]}
        pod = {"spec": {"containers": list(containers), "terminationGracePeriodSeconds": 5, **usual, **spec}}
        change(pod)
        self.bench.create("pods", "pod", **pod)

    def status(self, check):
        return eventually(lambda: check(status := self.bench.pod("pod")["status"]) and status, _SECONDS)

    def ended(self):
        return self.status(lambda status: status["phase"] in ("Succeeded", "Failed"))

    def waiting_for(self, reason):
        status = self.status(lambda status: status["containerStatuses"][0]["state"]["waiting"]["reason"] == reason)
        return status["containerStatuses"][0]["state"]["waiting"]["message"]

    def test_a_native_sidecar_is_stopped_last_and_its_exit_status_does_not_fail_the_pod(self):
        self.run(self.container("sleep", "1"), change=sidecar(self.image, native=True))
        status = self.ended()
        assert status["phase"] == "Succeeded"
        assert status["initContainerStatuses"][0]["state"]["terminated"]["exitCode"] == 143

    def test_a_plain_sidecar_keeps_the_pod_running_until_its_deadline_and_the_report_stays(self):
        reports = self.container("sh", "-c", 'echo done >"$0"', "/dev/termination-log")
        self.run(reports, change=sidecar(self.image, native=False), activeDeadlineSeconds=self.deadline)
        self.status(lambda status: status["phase"] == "Running" and terminated(status, "main"))
        status = self.ended()
        assert (status["phase"], status["reason"]) == ("Failed", "DeadlineExceeded")
        assert terminated(status, "main")["message"] == "done\n"

    def test_a_failed_pull_gives_its_cause_also_while_it_backs_off(self):
        self.run(self.container("true", image=(image := f"{self.image}-missing")))
        message = self.waiting_for("ImagePullBackOff")
        assert message.startswith(f'Back-off pulling image "{image}": ErrImagePull: ')
        assert message.endswith(f"{image}: not found")
        events = f"/api/v1/namespaces/{self.bench.namespace}/events"
        eventually(lambda: "Error: ErrImagePull" in [e["message"] for e in self.bench.cluster.api.get(events)["items"]])

    def test_an_image_that_runs_as_root_needs_a_user(self):
        self.run(self.container("true"), securityContext={"runAsNonRoot": True})
        assert "image will run as root" in self.waiting_for("CreateContainerConfigError")

    def test_a_start_error_has_no_start_time(self):
        self.run(self.container("no-such-program"))
        ended = terminated(self.ended(), "main")
        assert (ended["reason"], ended["exitCode"], ended["startedAt"]) == ("StartError", 128, "1970-01-01T00:00:00Z")

    def test_a_new_host_path_and_a_new_sub_path_in_it_are_roots_alone(self):
        mount = {"name": "data", "mountPath": "/data"}
        self.run(
            self.container("sh", "-c", _WRITE, "/data", volumeMounts=[mount]),
            self.container("sh", "-c", _WRITE, "/data", name="below", volumeMounts=[mount | {"subPath": "below"}]),
            securityContext=_AS_USER,
            volumes=[self.new_host_path()],
        )
        status = self.ended()
        assert [terminated(status, name)["exitCode"] for name in ("main", "below")] == [1, 1]

    def test_root_can_give_a_host_path_away(self):
        mounts = [{"name": "data", "mountPath": "/data"}]
        give = self.container("sh", "-c", 'chown 65532 "$0"', "/data", name="give", volumeMounts=mounts)
        self.run(
            self.container("sh", "-c", _WRITE, "/data", volumeMounts=mounts),
            initContainers=[give | {"securityContext": {"runAsUser": 0}}],
            securityContext=_AS_USER,
            volumes=[self.new_host_path()],
        )
        assert self.ended()["phase"] == "Succeeded"

    def new_host_path(self):
        return {"name": "data", "hostPath": {"path": f"/var/{self.bench.namespace}", "type": "DirectoryOrCreate"}}


def terminated(status, name):
    return next(each["state"].get("terminated") for each in status["containerStatuses"] if each["name"] == name)
