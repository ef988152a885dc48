"""A token service, as Docker Hub, Harbor and Quay have. The real registry checks the tokens that it signs."""

import base64
import json
import time
from urllib.parse import parse_qs, urlsplit

import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from testbed.sources.registry import PASSWORD, USER
from testbed.sources.relay import Relay, Reply

REFRESH_TOKEN = "refresh-token"

_NAME = "test"


class TokenService(Relay):
    """It grants the registry's user every repository, and anyone those under public/."""

    def __init__(self):
        super().__init__()
        self.answer = self._grant
        self._authority = trustme.CA()

    def settings_of(self, registry):
        """Return the section for Registry.start."""
        self._authority.cert_pem.write_to_path(bundle := registry.folder / "tokens.pem")
        return {"token": {"realm": self.url, "service": _NAME, "issuer": _NAME, "rootcertbundle": str(bundle)}}

    def _grant(self, request):
        query = {
            name: value for name, (value,) in parse_qs(request.body.decode() or urlsplit(request.path).query).items()
        }
        given = request.headers.get("authorization") or query.get("refresh_token")
        if given not in (None, REFRESH_TOKEN, f"Basic {base64.b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}"):
            return Reply(401)
        kind, name, actions = query["scope"].split(":")
        access = [{"type": kind, "name": name, "actions": actions.split(",")}] if given or "public/" in name else []
        claims = {"iss": _NAME, "aud": query["service"], "exp": int(time.time()) + 300, "access": access}
        return Reply(200, body=json.dumps({"access_token" if request.body else "token": self._sign(claims)}).encode())

    def _sign(self, claims):
        certificate = x509.load_pem_x509_certificate(self._authority.cert_pem.bytes())
        chain = [base64.b64encode(certificate.public_bytes(serialization.Encoding.DER)).decode()]
        text = b".".join(_encoded(json.dumps(part).encode()) for part in ({"alg": "ES256", "x5c": chain}, claims))
        key = serialization.load_pem_private_key(self._authority.private_key_pem.bytes(), None)
        r, s = utils.decode_dss_signature(key.sign(text, ec.ECDSA(hashes.SHA256())))
        return f"{text.decode()}.{_encoded(r.to_bytes(32) + s.to_bytes(32)).decode()}"


def _encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")
