"""Tells TLS faults apart by OpenSSL's text, since each HTTP library wraps them in errors of its own."""

import re


def is_untrusted(error: Exception) -> bool:
    return "CERTIFICATE_VERIFY_FAILED" in str(error)


def lacks_tls(error: Exception) -> bool:
    """Whether the server answered in plain HTTP."""
    return bool(re.search("WRONG_VERSION_NUMBER|record layer failure", str(error)))
