"""A local broker with a listener for each way to log in, and ACLs on."""

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

import trustme
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography.hazmat.primitives import serialization

from goowe.errors import GooweError
from goowe.kafka.settings import Cluster
from goowe.sandbox.broker import LocalBroker
from tests.kafka.tokens import CLIENT_SECRET, TokenServer

PASSWORD = "s3cret=#-of-alice"
KEY_PASSWORD = "s3cret-of-the-key"
WAYS = ("tls", "mutual-tls", "plain", "scram-sha-256", "scram-sha-512", "oauthbearer")


@dataclass
class SecureBroker:
    """The user alice may do anything. The user bob has the same password, and only what ACLs grant."""

    local: LocalBroker
    folder: Path
    tokens: TokenServer

    def properties(self, way="scram-sha-512"):
        listener = {"tls": "TLS", "mutual-tls": "MUTUAL"}.get(way, "SASL")
        properties = {
            "bootstrap.servers": self.local.address_of(listener),
            "security.protocol": "SASL_SSL" if listener == "SASL" else "SSL",
            "ssl.ca.location": str(self.folder / "ca.pem"),
        }
        if listener == "MUTUAL":
            properties["ssl.certificate.location"] = str(self.folder / "client.pem")
            properties["ssl.key.location"] = str(self.folder / "client.key")
            properties["ssl.key.password"] = KEY_PASSWORD
        if way == "oauthbearer":
            oidc = {"method": "oidc", "client.id": "goowe", "client.secret": CLIENT_SECRET, "scope": "kafka"}
            oidc |= {"token.endpoint.url": f"{self.tokens.url}/token", "extensions": "logicalCluster=a"}
            properties |= {f"sasl.oauthbearer.{name}": value for name, value in oidc.items()}
            properties["sasl.mechanism"] = "OAUTHBEARER"
        elif listener == "SASL":
            properties |= {"sasl.mechanism": way.upper(), "sasl.username": "alice", "sasl.password": PASSWORD}
        return properties

    def file(self, way="scram-sha-512", changes=None):
        """A file for --properties, with the broker's address in it. A change to None leaves a line out."""
        path = self.folder / f"{way}-{time.monotonic_ns()}.properties"
        properties = self.properties(way) | (changes or {})
        path.write_text("".join(f"{name}={value}\n" for name, value in properties.items() if value))
        return path

    def cluster(self, way="scram-sha-512", changes=None, **settings):
        return Cluster.from_file(self.file(way, changes), **settings)


def private_key(certificate, encryption):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)


def write_certificates(folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    server, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("alice.example")
    key = private_key(server, serialization.NoEncryption())
    (folder / "server.pem").write_bytes(key + server.cert_chain_pems[0].bytes())
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    encryption = serialization.BestAvailableEncryption(KEY_PASSWORD.encode())
    (folder / "client.key").write_bytes(private_key(client, encryption))


@contextlib.contextmanager
def secure_broker(folder):
    with TokenServer() as tokens, _broker(folder, tokens) as secure:
        yield secure


@contextlib.contextmanager
def _broker(folder, tokens):
    write_certificates(folder)
    modules = "org.apache.kafka.common.security"
    users = f'user_alice="{PASSWORD}" user_bob="{PASSWORD}"'
    scram = f"{modules}.scram.ScramLoginModule required;"
    oauth = f"{modules}.oauthbearer"
    config = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "ssl.principal.mapping.rules": "RULE:^.*$/alice/",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl.oauthbearer.sasl.jaas.config": f"{oauth}.OAuthBearerLoginModule required;",
        "listener.name.sasl.oauthbearer.sasl.server.callback.handler.class": (
            f"{oauth}.OAuthBearerValidatorCallbackHandler"
        ),
        "listener.name.sasl.oauthbearer.connections.max.reauth.ms": 3_600_000,  # Or the token's expiry.
        "sasl.oauthbearer.jwks.endpoint.url": f"{tokens.url}/keys",
        "sasl.oauthbearer.expected.audience": "kafka",
        "sasl.oauthbearer.expected.issuer": tokens.url,
        "listener.name.sasl.plain.sasl.jaas.config": f"{modules}.plain.PlainLoginModule required {users};",
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:alice",
    }
    listeners = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"}
    allowed = [f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={tokens.url}/keys"]
    with LocalBroker(config=config, listeners=listeners, java_options=allowed) as local:
        admin = Cluster(local.address).admin()
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            user = UserScramCredentialUpsertion(
                "alice", ScramCredentialInfo(mechanism, 4096), PASSWORD.encode()
            )
            admin.alter_user_scram_credentials([user])["alice"].result()
        secure = SecureBroker(local, folder, tokens)
        for _ in range(50):
            with contextlib.suppress(GooweError):
                secure.cluster().admin()
                break
        yield secure
