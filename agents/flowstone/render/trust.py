"""Makes Chromium trust the certificate authorities that the fetcher is told to trust.

They become extra roots, through the preference behind Chromium's CACertificates policy, so names, dates
and signatures are still checked. Its flag --ignore-certificate-errors-spki-list would check none of them.
"""

import contextlib
import json
import os
import re
import tempfile
from pathlib import Path

_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([\sA-Za-z0-9+/=]+)-----END")


def trusting_profile() -> tempfile.TemporaryDirectory[str] | None:
    """A new profile folder, or None where the environment names no authority."""
    roots: set[str] = set()
    for bundle in filter(None, {os.environ.get(name) for name in _VARIABLES}):
        with contextlib.suppress(OSError):  # The fetcher reports a bundle that cannot be read.
            text = Path(bundle).read_text(encoding="latin-1")
            roots.update("".join(body.split()) for body in _CERTIFICATE.findall(text))
    if not roots:
        return None
    profile = tempfile.TemporaryDirectory(prefix="flowstone-chromium-", ignore_cleanup_errors=True)
    preferences = Path(profile.name, "Default", "Preferences")
    preferences.parent.mkdir()
    preferences.write_text(json.dumps({"certificates": {"ca_certificates": sorted(roots)}}))
    return profile
