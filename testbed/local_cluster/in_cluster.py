"""Runs a Python script whose Kubernetes client logs in as its pod: `python -P in_cluster.py SCRIPT ARGUMENTS...`.

The client looks for the token at a fixed path, which the local node cannot mount.
"""

import os
import runpy
import sys

if __name__ == "__main__":
    if folder := os.environ.get("SERVICE_ACCOUNT_FOLDER"):
        from kubernetes.aio.config import incluster_config as of_the_first_release
        from kubernetes.config import incluster_config

        for loader in (incluster_config, of_the_first_release):
            loader.SERVICE_TOKEN_FILENAME = f"{folder}/token"
            loader.SERVICE_CERT_FILENAME = f"{folder}/ca.crt"
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
