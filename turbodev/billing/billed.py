"""The one door for model calls: it checks the caps before each one, and books the ledger after."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import count

from turbodev.billing.caps import Caps, Room
from turbodev.billing.prices import Rates, rates
from turbodev.errors import CostLimitError, ProviderError, StoreError
from turbodev.events import Booked, Event, Notice
from turbodev.figures import money
from turbodev.messages import Reply, Request, Usage
from turbodev.providers.base import ModelInfo, Provider
from turbodev.providers.stream import ReplyBuilder
from turbodev.store.ledger import Ledger, Spend
from turbodev.store.log import Log

USEFUL_REPLY = 256  # tokens
_ATTEMPTS = 6
_FEWER_ATTEMPTS = {"unreachable": 3, "timeout": 3}  # waiting seldom mends these
FIRST_WAIT = 0.5  # seconds; it doubles
_LONGEST_WAIT = 120
_CORRECT_AFTER = (0, 1, 3, 10, 30, 60)  # seconds; the provider needs a while to settle a call


@dataclass(frozen=True)
class PromptSize:
    tokens: int  # the best estimate
    at_most: int
    cached: int = 0  # probably


@dataclass(frozen=True)
class Answered:
    reply: Reply
    capped: CostLimitError | None  # set when a cap cut the reply short


class BilledProvider:
    def __init__(
        self, model: Provider, log: Log, caps: Caps, emit: Callable[[Event], None]
    ) -> None:
        self.model, self.caps, self._log, self._emit = model, caps, log, emit
        self.ledger = Ledger(log.db)
        self.ledger.close_abandoned()
        self._correcting: asyncio.Task[None] | None = None

    async def call(
        self,
        info: ModelInfo,
        request: Request,
        size: PromptSize,
        begin: Callable[[], ReplyBuilder] = ReplyBuilder,
        attempts: int = _ATTEMPTS,
    ) -> Answered:
        """`begin` is called for each attempt, since a broken reply starts again."""
        for attempt in count(1):
            try:
                return await self._attempt(info, request, size, begin())
            except ProviderError as error:
                most = min(attempts, _FEWER_ATTEMPTS.get(error.kind, attempts))
                if not error.retry or attempt >= most:
                    raise
                wait = FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.8, 1.2)
                wait = wait if error.wait is None else error.wait
                if wait > _LONGEST_WAIT:
                    message = f"{error} It asks for a pause of {wait / 60:.0f} minutes."
                    raise ProviderError(message, error.kind) from None
                cause = str(error).partition(". ")[0]
                self._emit(Notice(f"{cause}. Retry {attempt} of {most - 1} in {wait:.1f} s."))
                await asyncio.sleep(wait)
        raise AssertionError

    async def _attempt(
        self, info: ModelInfo, request: Request, size: PromptSize, reply: ReplyBuilder
    ) -> Answered:
        row, output, limiting = await self._admit(info, request, size)
        request = replace(request, max_output=output)
        try:
            await self.model.stream(info, request, reply)
            finished = reply.finish()
        finally:
            self._book(row, info, request, size, reply)
        capped = limiting.reached("the reply was cut short") if limiting else None
        return Answered(finished, capped if finished.cut_off else None)

    async def _admit(
        self, info: ModelInfo, request: Request, size: PromptSize
    ) -> tuple[int, int, Room | None]:
        """The call's ledger row, its output cap, and the cap that lowered that."""
        worst = rates(info.pricing, size.at_most, request.long_cache)
        likely = rates(info.pricing, size.tokens, request.long_cache)
        guess = likely.likely(size.tokens, size.cached) if likely else Usage(size.tokens)
        if any(room.unsure > room.left for room in self.caps.rooms()):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._correct_now(), 2)
        who = (self._log.id, self._log.project, request.purpose, info.id)
        while True:
            with self._log.db.transaction():
                room = min(self.caps.rooms(), key=lambda room: room.left, default=None)
                output = self._affordable(info, worst, request, size, room)
                lowered = output < request.max_output
                # Calls under way hold their worst case, and give most of it back when they end.
                if not (room and lowered and room.running):
                    if room and worst and output < min(USEFUL_REPLY, request.max_output):
                        need = money(_worst_case(worst, size.at_most, USEFUL_REPLY))
                        raise room.reached(f"the next request could cost {need}")
                    held = _worst_case(worst, size.at_most, output) if worst else Decimal(0)
                    row = self.ledger.open(who, guess, likely.of(guess) if likely else None, held)
                    return row, output, room if lowered else None
            await asyncio.sleep(0.05)
            self.ledger.close_abandoned()

    def _affordable(
        self,
        info: ModelInfo,
        worst: Rates | None,
        request: Request,
        size: PromptSize,
        room: Room | None,
    ) -> int:
        if room is None or (worst and worst.free):
            return request.max_output
        if worst is None:
            if not self.caps.unpriced_accepted:
                raise CostLimitError(
                    f"The price of {info.id} is unknown, so the {room.name} cap cannot be "
                    f'promised. Set input_price and output_price under [models."{info.id}"] in '
                    "config.toml, or run without a cap.",
                    "unpriced",
                )
            if room.spent >= room.cap:
                raise room.reached("nothing is left")
            return request.max_output
        left = room.left - _worst_case(worst, size.at_most, 0)
        each = max(worst.output, worst.reasoning)
        if left < 0:
            return 0
        return min(request.max_output, int(left / each)) if each else request.max_output

    def _book(
        self, row: int, info: ModelInfo, request: Request, size: PromptSize, reply: ReplyBuilder
    ) -> None:
        usage, held = reply.usage, None
        price = rates(info.pricing, usage.input if usage else size.tokens, request.long_cache)
        if usage is None and not reply.sent:
            usage = Usage(cost=Decimal(0))  # refused, or never sent
        elif usage is None:
            usage = price.likely(size.tokens, size.cached) if price else Usage(size.tokens)
            usage = replace(usage, output=-(-reply.size // 4))
            if not (price and price.free):
                # Some of OpenRouter's providers write, and bill, the whole of a reply that we left.
                # It can tell us later what that came to.
                whole = reply.generation and not reply.done
                output = request.max_output if whole else min(reply.size, request.max_output)
                held = _worst_case(price, size.at_most, output) if price else Decimal(0)
        cost = usage.cost if usage.cost is not None else price.of(usage) if price else None
        saved = price.saved(usage) if price else Decimal(0)
        self.ledger.book(row, usage, cost, saved, held=held, generation=reply.generation)
        self._emit(Booked(request.purpose, info.id, usage, cost, held is not None))
        for warning in self.caps.warnings():
            self._emit(Notice(warning))
        if held is not None:
            self.correct_estimates()

    def spend(self, after: int = 0, purpose: str = "") -> Spend:
        """The session's, in the ledger's rows after a given one."""
        return self.ledger.spend(self._log.id, after, purpose)

    def correct_estimates(self) -> None:
        """Asks the provider in the background. What is left at exit waits for the next run."""
        if self._correcting:
            self._correcting.cancel()
        if self.ledger.to_correct():
            self._correcting = asyncio.create_task(self._correct())

    async def _correct(self) -> None:
        with suppress(StoreError):  # the next entry in the log reports it
            for pause in _CORRECT_AFTER:
                await asyncio.sleep(pause)
                await self._correct_now()

    async def _correct_now(self) -> None:
        for row, generation in self.ledger.to_correct():
            if usage := await self.model.final_usage(generation):
                self.ledger.book(row, usage, usage.cost)

    async def close(self) -> None:
        if self._correcting:
            self._correcting.cancel()
            await asyncio.wait([self._correcting])


def _worst_case(price: Rates, prompt: int, output: int) -> Decimal:
    return prompt * price.fresh + output * max(price.output, price.reasoning) + price.request
