"""The certificates and kubeconfigs of one cluster."""

import ssl

import trustme
import yaml


class Credentials:
    def __init__(self, folder, server_names):
        folder.mkdir()
        self.authority = folder / "ca.crt"
        self.server = folder / "server.pem"  # Key and certificate in one file, as is the next.
        self.admin = folder / "admin.pem"
        self.token_key = folder / "service-accounts.key"

        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.authority)
        authority.issue_cert(*server_names).private_key_and_cert_chain_pem.write_to_path(self.server)
        admin = authority.issue_cert("admin", common_name="admin", organization_name="system:masters")
        admin.private_key_and_cert_chain_pem.write_to_path(self.admin)
        trustme.CA().private_key_pem.write_to_path(self.token_key)

    def client_context(self):
        context = ssl.create_default_context(cafile=self.authority)
        context.load_cert_chain(self.admin)
        return context

    def server_context(self):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.authority)
        context.load_cert_chain(self.server)
        context.verify_mode = ssl.CERT_REQUIRED
        return context

    def write_kubeconfig(self, path, url, token=None):
        """Write a kubeconfig for the token's bearer or, without one, for the administrator."""
        user = {"token": token} if token else {"client-certificate": str(self.admin), "client-key": str(self.admin)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": {"server": url, "certificate-authority": str(self.authority)}}],
            "users": [{"name": "local", "user": user}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local", "namespace": "default"}}],
            "current-context": "local",
        }
        path.write_text(yaml.safe_dump(config))
        return path
