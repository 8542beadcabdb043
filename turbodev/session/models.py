"""Choosing the model, and how much it reasons."""

from __future__ import annotations

from dataclasses import dataclass, replace
from decimal import Decimal

from turbodev.billing.prices import rates
from turbodev.config import settings
from turbodev.config.choices import EFFORTS
from turbodev.config.profiles import PROFILES
from turbodev.context.recovery import chat_only_notice
from turbodev.events import Notice
from turbodev.providers.base import ModelInfo
from turbodev.providers.model_list import ModelList
from turbodev.session.runtime import Runtime


@dataclass(frozen=True)
class ModelCard:
    """A model as a list shows it. Prices are dollars a token, or None when they are unknown."""

    id: str
    window: int
    guessed: bool
    max_output: int | None
    input_price: Decimal | None
    output_price: Decimal | None
    tools: bool


def card_of(model: ModelInfo) -> ModelCard:
    price = rates(model.pricing)
    return ModelCard(
        model.id,
        model.window,
        model.guessed,
        model.max_output,
        input_price=price.input if price else None,
        output_price=price.output if price else None,
        tools=model.tools,
    )


class Models:
    """`Session.models`."""

    efforts = EFFORTS

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._conversation = runtime, runtime.conversation

    def current(self) -> ModelCard:
        return card_of(self._conversation.model)

    async def listed(self) -> list[ModelCard]:
        return [card_of(model) for model in await self._runtime.services.provider.catalogue()]

    def list_is_complete(self) -> bool:
        """Whether a name that is not listed can be taken for words to search by."""
        return PROFILES[self._conversation.settings.provider].router

    def known_windows(self) -> dict[str, int]:
        """By model, from the list on disk. It uses no network, and so can serve completion."""
        listed = ModelList(self._runtime.services.provider.address).models
        return {name: facts["window"] for name, facts in listed.items() if "window" in facts}

    async def cost_of_switching(self, name: str) -> Decimal | None:
        """What that model would charge to read the conversation, which it has not cached."""
        model, conversation = await self._runtime.describe(name), self._conversation
        if model.id == conversation.model.id:
            return Decimal(0)
        used = conversation.report().used
        price = rates(model.pricing, used, conversation.settings.long_cache)
        return price.of(price.likely(used, 0)) if price else None

    async def switch(self, name: str) -> None:
        model = await self._runtime.describe(name)
        self._runtime.own_model = model.id
        self._runtime.change(model=model)
        self.tell_of_limits()

    def set_effort(self, level: str | None) -> None:
        """None leaves it to the model."""
        effort = level and settings.checked(settings.effort, level, "The effort")
        self._runtime.change(settings=replace(self._conversation.settings, effort=effort))

    def tell_of_limits(self) -> None:
        """Emits a notice for each way in which the model falls short of what the session needs."""
        conversation, emit = self._conversation, self._runtime.events.emit
        name, report = conversation.model.id, conversation.report()
        if not conversation.has_tools:
            emit(Notice(chat_only_notice(conversation)))
        if conversation.window.guessed:
            how = f'--context-limit, or as `window` under [models."{name}"] in config.toml'
            emit(Notice(f"The window of {name} is a guess. Set it with {how}."))
        if conversation.view.items and report.used >= report.trigger:
            how = "is compacted" if conversation.settings.auto_compact else "needs /compact"
            emit(Notice(f"The conversation takes {report.fill}, so it {how} before it goes on."))
