"""SASL/OAUTHBEARER: a token from the user's callback for every client, or by OIDC for aiokafka.

librdkafka speaks OIDC itself, and a client that does so starts a second sooner than one with a callback.
"""

import asyncio
import base64
import json
import pkgutil
import urllib.request
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode

from goowe.errors import GooweError
from goowe.kafka.tls import trusting

CALLBACK = "oauth_cb"
_PREFIX = "sasl.oauthbearer."
_OIDC_NEEDS = ("token.endpoint.url", "client.id", "client.secret")
_OIDC_MAY_HAVE = ("method", "scope", "extensions", "config", "sub.claim.name", "grant.type")
_SECONDS = 10


class Token(NamedTuple):
    """What confluent-kafka expects of an `oauth_cb`."""

    value: str
    expiry: float  # Seconds since 1970.
    principal: str = ""
    extensions: dict[str, str] = {}  # noqa: RUF012


def callback(properties: Mapping[str, Any]) -> Callable[..., Token] | None:
    """The function that `oauth_cb` names. Whatever goes wrong in it is a ConnectionError."""
    if not (function := properties.get(CALLBACK)):
        return None
    if isinstance(function, str):
        try:
            function = pkgutil.resolve_name(function)
        except Exception as error:  # Importing runs the user's code.
            raise GooweError(
                f"Cannot load {CALLBACK}={function}: {error}. Give MODULE:FUNCTION, and put the module's "
                "folder in PYTHONPATH."
            ) from None

    def fetch(*_: object) -> Token:
        try:
            token = Token(*function(properties.get(_PREFIX + "config")))
            return token._replace(expiry=float(token.expiry))
        except Exception as error:
            raise ConnectionError(f"{CALLBACK} gave no (token, expiry): {error!r}") from None

    return fetch


def aiokafka_provider(properties: Mapping[str, Any]) -> Any:
    """It fetches a token for each new connection, so none is ever stale."""
    from aiokafka.abc import AbstractTokenProvider

    fetch = callback(properties) or _client_credentials(properties)

    class Provider(AbstractTokenProvider):
        async def token(self) -> str:
            self._latest = await asyncio.to_thread(fetch)
            return self._latest.value

        def extensions(self) -> dict[str, str]:
            return self._latest.extensions

    return Provider()


def _client_credentials(properties: Mapping[str, str]) -> Callable[[], Token]:
    settings = {
        name.removeprefix(_PREFIX).removeprefix("client.credentials."): value
        for name, value in properties.items()
        if name.startswith(_PREFIX)
    }
    others = settings.keys() - {*_OIDC_NEEDS, *_OIDC_MAY_HAVE}
    if settings.get("grant.type", "client_credentials") != "client_credentials":
        others.add("grant.type")
    if others:
        raise GooweError(
            f"The worker cannot honour {_PREFIX}{min(others)}: it speaks OIDC by client credentials only. "
            f"Any other token can come from {CALLBACK}=MODULE:FUNCTION."
        )
    if settings.get("method", "").lower() != "oidc" or not all(map(settings.get, _OIDC_NEEDS)):
        raise GooweError(
            f"OAUTHBEARER needs {CALLBACK}=MODULE:FUNCTION, or {_PREFIX}method=oidc with "
            f"{', '.join(_PREFIX + name for name in _OIDC_NEEDS)}."
        )
    url, client, secret = (settings[name] for name in _OIDC_NEEDS)
    form = {"grant_type": "client_credentials"} | {
        name: settings[name] for name in settings.keys() & {"scope"}
    }
    login = base64.b64encode(f"{client}:{secret}".encode()).decode()
    pairs = (pair.partition("=") for pair in settings.get("extensions", "").split(",") if pair)
    extensions = {name.strip(): value.strip() for name, _, value in pairs}
    context = trusting(properties, "https")

    def fetch() -> Token:
        try:
            request = urllib.request.Request(url, urlencode(form).encode(), {"Accept": "application/json"})
            request.add_unredirected_header("Authorization", f"Basic {login}")
            with urllib.request.urlopen(request, timeout=_SECONDS, context=context) as answer:
                return Token(json.load(answer)["access_token"], 0, "", extensions)
        except Exception as error:  # aiokafka connects again after an OSError, and ends on any other.
            raise ConnectionError(f"The token endpoint gave no token: {error!r}") from None

    return fetch
