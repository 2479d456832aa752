"""Gets rows answered: by this worker's models, or by the workers that have them."""

import asyncio
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any

import aiohttp
import orjson
from confluent_kafka.admin import AdminClient

from goowe.records.framing import SchemaLookup
from goowe.worker.options import WorkerOptions
from goowe.worker.predict.desk import Desk
from goowe.worker.predict.requests import NotNow, Refusal, Row
from goowe.worker.predict.routing import Owners, Router

# On a request that is passed on: the pipeline's name, and how many workers have passed it on.
PASSED_ON = "Goowe-Passed-On"

_PATIENCE_SECONDS = 1  # For a model to turn to a request.
_RETRY_SECONDS = 0.02
_PEER_SECONDS = 5
_MOST_HOPS = 2  # From a stand-by to any worker with a model, and from there to the row's.

Answers = list[dict[str, Any]]


class Service:
    """It lives on the server's event loop."""

    def __init__(
        self,
        options: WorkerOptions,
        desks: Mapping[int, Desk],
        schemas: SchemaLookup,
        admin: Callable[[], AdminClient],
        partition_of: Callable[[bytes], int],
    ) -> None:
        self._name, self._token, self._models = (
            options.cluster.name,
            options.predict_token,
            options.layout.models,
        )
        self._desks, self._owners = desks, Owners(self._name, admin)
        self._router = Router(options.layout, schemas, partition_of)
        self._peers: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._peers is not None:
            await self._peers.close()

    async def answer(self, rows: list[Row], passed_on: str | None) -> Answers:
        name, _, hops = (passed_on or f"{self._name} 0").partition(" ")
        if name != self._name or hops not in ("0", "1", "2"):
            raise NotNow("The worker at that address now belongs to another pipeline.")
        # Only the first worker waits out a hand-over, as it can then turn to the new owner.
        deadline, answers = time.monotonic() + _PATIENCE_SECONDS, dict[int, dict[str, Any]]()
        while left := [row for row in rows if row.place not in answers]:
            try:
                await self._attempt(left, int(hops), answers)
            except NotNow:
                if passed_on or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)
        return [answers[row.place] for row in rows]

    async def _attempt(self, rows: list[Row], hops: int, answers: dict[int, dict[str, Any]]) -> None:
        async def ask(model: int, some: list[Row]) -> None:
            given = await (
                _ask_here(desks[model], some) if model in desks else self._pass_on(model, some, hops)
            )
            answers.update(zip((row.place for row in some), given, strict=True))

        desks, by_model = dict(self._desks), {0: rows}
        if desks:
            options = next(iter(desks.values())).state.task.model.options
            rows = [row.with_key_in(options.key_field) for row in rows]
            by_model = {0: rows} if self._models == 1 else self._router.split(rows, options, desks)
        if len(by_model) == 1:
            return await ask(*by_model.popitem())
        outcomes = await asyncio.gather(
            *map(ask, by_model, by_model.values(), strict=True), return_exceptions=True
        )
        for failure in filter(None, outcomes):
            raise failure

    async def _pass_on(self, model: int, rows: list[Row], hops: int) -> Answers:
        if hops == _MOST_HOPS:
            raise NotNow(f"Model {model} is being handed over or recovered.")
        url = await self._owners.url_of(model, _PATIENCE_SECONDS)
        items = (b'{"key":%b,"features":%b}' % (orjson.dumps(row.key), row.value) for row in rows)
        headers = {PASSED_ON: f"{self._name} {hops + 1}"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        self._peers = self._peers or aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_PEER_SECONDS))
        try:
            body = b"[%b]" % b",".join(items)
            async with self._peers.post(url, data=body, headers=headers, allow_redirects=False) as response:
                said = orjson.loads(await response.read())
            if response.status == HTTPStatus.OK:
                return list(said)
            cause = said["error"]
        except aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError:
            self._owners.forget(model)
            raise NotNow(f"Model {model} is with the worker at {url}, which does not answer.") from None
        if response.status == HTTPStatus.UNAUTHORIZED:
            cause = f"Model {model} is with the worker at {url}, which has another --predict-token."
            raise Refusal(HTTPStatus.BAD_GATEWAY, cause)
        if response.status == HTTPStatus.SERVICE_UNAVAILABLE:
            self._owners.forget(model)
            raise NotNow(cause)
        raise Refusal(response.status, cause)


async def _ask_here(desk: Desk, rows: list[Row]) -> Answers:
    question = desk.submit(rows)
    timer = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, desk.withdraw, question)
    reply = await asyncio.wrap_future(question.reply)
    timer.cancel()
    for _, delivery in reply.additions:
        if delivery is not None and delivery.done():
            delivery.result()
        elif delivery is not None:
            await asyncio.wrap_future(delivery)
    return reply.answers
