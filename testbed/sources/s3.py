"""SeaweedFS: a real S3 store that checks signatures."""

import contextlib
import json
import os
from pathlib import Path

import boto3
from boto3.s3.transfer import TransferConfig
from botocore.config import Config

from testbed.local_cluster.binaries import install_from_conda_forge
from testbed.local_cluster.loopback import reserve_port
from testbed.local_cluster.polling import eventually
from testbed.local_cluster.workspace import Workspace
from testbed.sources.ports import is_listening

VERSION = "4.18"
PUBLIC_BUCKET = "public"

_HOST = "127.0.0.1"
_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


class S3Server:
    """`secret` can read every bucket, `stranger` none, and anyone can read PUBLIC_BUCKET.

    A new SeaweedFS holds uploads back for its first 15 seconds, so tests should share one.
    """

    def __enter__(self):
        self._weed = install_from_conda_forge(f"seaweedfs-{VERSION}", [f"seaweedfs=={VERSION}"]) / "weed"
        with contextlib.ExitStack() as stack:
            self._ports = {}
            for name in _PORTS:
                self._ports[name], reservation = reserve_port()
                stack.enter_context(reservation)
            stack.callback(self._remove_sockets)
            self._workspace = stack.enter_context(contextlib.closing(Workspace()))
            self.url = f"http://{_HOST}:{self._ports['s3.port']}"
            self.secret, self.stranger = self._keys("owner"), self._keys("stranger")
            self.environment = self.secret | {"AWS_EC2_METADATA_DISABLED": "true"}
            self.client = boto3.Session("owner", self.secret["AWS_SECRET_ACCESS_KEY"], None, "us-east-1").client(
                "s3", endpoint_url=self.url, config=Config(proxies={}, request_checksum_calculation="when_required")
            )
            self._start_storage()
            self.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self):
        """Start the S3 gateway. The objects are kept while it is down."""
        ports = self._ports
        self._gateway = self._spawn(
            "s3",
            f"-filer={_HOST}:{ports['filer.port']}.{ports['filer.port.grpc']}",
            f"-port={ports['s3.port']}",
            f"-port.grpc={ports['s3.port.grpc']}",
            "-port.iceberg=0",
            "-localSocket=s3.sock",
            "-config=identities.json",
        )
        eventually(lambda: is_listening(ports["s3.port"]))

    def stop(self):
        self._gateway.kill()
        self._gateway.wait()

    def upload(self, folder, name, *, part_bytes=8 * 2**20, **arguments):
        """Copy a folder to bucket/prefix as `aws s3 cp --recursive` does, and return its URI."""
        bucket, _, prefix = name.partition("/")
        self.create_bucket(bucket)
        parts = TransferConfig(multipart_threshold=part_bytes, multipart_chunksize=part_bytes)
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            key = f"{prefix}/{path.relative_to(folder)}".lstrip("/")
            self.client.upload_file(str(path), bucket, key, dict(arguments), Config=parts)
        return f"s3://{name}"

    def create_bucket(self, bucket):
        if bucket not in [each["Name"] for each in self.client.list_buckets().get("Buckets", [])]:
            self.client.create_bucket(Bucket=bucket)

    def _keys(self, user):
        return {"AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": f"key-of-the-{user}", "AWS_ENDPOINT_URL": self.url}

    def _start_storage(self):
        identities = [
            _identity(self.secret, ["Admin", "Read", "List", "Write"]),
            _identity(self.stranger, ["Read:nothing"]),
            {"name": "anonymous", "actions": [f"Read:{PUBLIC_BUCKET}", f"List:{PUBLIC_BUCKET}"]},
        ]
        (self._workspace.folder / "identities.json").write_text(json.dumps({"identities": identities}))
        self._spawn(
            "server",
            f"-ip={_HOST}",
            "-dir=.",
            "-filer",
            "-filer.localSocket=filer.sock",
            "-master.peers=none",
            "-master.telemetry=false",
            "-volume.max=1000",
            *(f"-{name}={port}" for name, port in self._ports.items() if not name.startswith("s3")),
        )
        eventually(lambda: all(is_listening(self._ports[port]) for port in ("filer.port.grpc", "volume.port")))

    def _remove_sockets(self):
        """No option moves these out of /tmp."""
        for part in ("master", "volume", "filer", "s3"):
            Path(f"/tmp/seaweedfs-{part}-grpc-{self._ports[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)

    def _spawn(self, command, *arguments):
        folder = self._workspace.folder
        environment = {
            "PATH": os.environ["PATH"],
            "TMPDIR": str(folder),
            "AWS_EC2_METADATA_DISABLED": "true",
            "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1",  # One volume a bucket, not seven.
        }
        command = [self._weed, command, f"-ip.bind={_HOST}", *arguments]
        return self._workspace.spawn(command, log=folder / "log", env=environment, cwd=folder)


def _identity(keys, actions):
    credentials = {"accessKey": keys["AWS_ACCESS_KEY_ID"], "secretKey": keys["AWS_SECRET_ACCESS_KEY"]}
    return {"name": keys["AWS_ACCESS_KEY_ID"], "credentials": [credentials], "actions": actions}
