"""librdkafka's TLS properties, for the connections that Python makes."""

import ssl
import tempfile
from collections.abc import Mapping
from pathlib import Path

from goowe.errors import GooweError

_HONOURED = {
    f"ssl.{name}"
    for name in """ca.location ca.pem certificate.location certificate.pem key.location key.pem key.password
    crl.location cipher.suites curves.list endpoint.identification.algorithm""".split()  # noqa: SIM905
}
# OpenSSL's lists take NIST's names, and Python takes only these.
_CURVES = {"P-256": "prime256v1", "P-384": "secp384r1", "P-521": "secp521r1"}


def broker_context(properties: Mapping[str, str]) -> ssl.SSLContext:
    if "ssl.keystore.location" in properties:
        raise GooweError(
            "The worker reads PEM files, not key stores: set ssl.certificate.location and ssl.key.location."
        )
    if others := sorted(name for name in properties.keys() - _HONOURED if name.startswith("ssl.")):
        raise GooweError(f"The connection that fetches cannot honour {', '.join(others)}: leave that out.")
    context = trusting(properties, "ssl")
    if "ssl.crl.location" in properties:
        context.load_verify_locations(properties["ssl.crl.location"])
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    _load_own_certificate(context, properties)
    try:
        if ciphers := properties.get("ssl.cipher.suites"):
            context.set_ciphers(ciphers)
    except ssl.SSLError:
        raise GooweError("ssl.cipher.suites names no cipher that Python's OpenSSL has.") from None
    try:
        if curve := properties.get("ssl.curves.list"):
            context.set_ecdh_curve(_CURVES.get(curve, curve))
    except ssl.SSLError, ValueError:
        raise GooweError(
            "The connection that fetches takes a single curve in ssl.curves.list, such as X25519 or P-384."
        ) from None
    if properties.get("ssl.endpoint.identification.algorithm", "").lower() == "none":
        context.check_hostname = False
    if properties.get("enable.ssl.certificate.verification", "").lower() in ("false", "f", "0"):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def trusting(properties: Mapping[str, str], prefix: str) -> ssl.SSLContext:
    """A TLS context with the authorities of `prefix`.ca.location and `prefix`.ca.pem, or the system's."""
    authority = properties.get(f"{prefix}.ca.location", "probe")
    folder = Path(authority).is_dir()
    context = ssl.create_default_context(
        cafile=None if folder or authority == "probe" else authority,
        capath=authority if folder else None,
        cadata=properties.get(f"{prefix}.ca.pem"),
    )
    # From 3.13 Python refuses some private authorities that librdkafka accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _load_own_certificate(context: ssl.SSLContext, properties: Mapping[str, str]) -> None:
    # Python loads a certificate from files only, so one given as text passes through a private folder.
    with tempfile.TemporaryDirectory() as folder:
        paths = {part: properties.get(f"ssl.{part}.location") for part in ("certificate", "key")}
        for part in paths:
            if text := properties.get(f"ssl.{part}.pem"):
                paths[part] = f"{folder}/{part}.pem"
                Path(folder, f"{part}.pem").write_text(text)
        if paths["certificate"]:
            # With no password at all, OpenSSL would ask for one on the terminal.
            password = properties.get("ssl.key.password", "")
            context.load_cert_chain(paths["certificate"], paths["key"], password)
