"""What a compaction keeps. Code carries all that must survive; the summary only adds to it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from turbodev.context import working_set
from turbodev.context.clipping import clip
from turbodev.context.conversation import Conversation
from turbodev.context.steps import Step
from turbodev.context.view import checkpoint_items
from turbodev.store.entries import Assistant, Compaction, User

_HEAD = (
    "[A record of this conversation so far, not a request. Do not redo what it reports as done.{}]"
)
_RECALL = " recall with a query finds the exact text of anything in it."
_PAST = "# Past messages from the user\nThey are not the current request, but their limits hold."
_LATEST = "[Your newest step, shortened to fit]"
_MOST_TAIL = 20_000
_MOST_PAST = 10_000
_MOST_FILES = 200
_MOST_REQUESTS = 4


@dataclass(frozen=True)
class Cut:
    keep_from: int
    idle: bool  # no request is being worked on
    oversized: tuple[Step, ...] = ()  # the newest steps, where they cannot stay as they are


def newest(context: Conversation) -> list[Step]:
    """What the model has not seen yet, and so must reach it."""
    last = context.view.last_reply
    return context.view.steps_after(last.seq - bool(last.calls) if last else 0)


def cut_everything(context: Conversation) -> Cut:
    return Cut(context.log.next_seq, idle=True)


def cut_before_tail(context: Conversation, percent: int) -> Cut:
    """Keeps the newest step, and before it as many as fit that share of the room."""
    report, sizes = context.report(), Counter[int]()
    for item in context.view.items[context.view.record_end :]:
        sizes[item.step] += context.estimator.count(item.shape) * (item.category == "messages")
    unseen = newest(context)
    keep_from = unseen[0].seq if unseen else context.log.next_seq
    kept = sum(sizes[step.seq] for step in unseen)
    request = current_request(context)
    carried = sum(context.estimator.cautious(user.text) for user in request if user.seq < keep_from)
    if kept + min(carried, report.room // 2) > report.room * 7 // 10:
        return Cut(context.log.next_seq, False, tuple(unseen))
    budget = min(_MOST_TAIL, min(report.room, report.categories["messages"]) * percent // 100)
    for step in reversed([step for step in context.view.unfolded if step.seq < keep_from]):
        # A finished request goes into the record, where it is marked as past.
        finished = isinstance(step.entry, User) and request and step.seq < request[0].seq
        if finished or (kept := kept + sizes[step.seq]) > budget:
            break
        keep_from = step.seq
    return Cut(keep_from, idle=False)


def _users(context: Conversation) -> list[User]:
    checkpoint = context.view.checkpoint
    users = [*(checkpoint.current if checkpoint else ()), *(s.entry for s in context.view.steps)]
    return [user for user in users if isinstance(user, User) and user.origin != "shell"]


def current_request(context: Conversation) -> list[User]:
    """The turn's request and what the user added since. After "go on", also what to go on with."""
    users = _users(context)
    answered = max((step.seq for step in context.view.steps if step.is_answer), default=0)
    opened = [place for place, user in enumerate(users) if user.origin == "request"] or [0]
    unanswered = [place for place in opened[-_MOST_REQUESTS:-1] if users[place].seq > answered]
    return users[min([*unanswered, opened[-1]]) :]


def has_history(context: Conversation, cut: Cut) -> bool:
    """Whether anything would go that a summary could describe."""
    current = [] if cut.idle else current_request(context)
    old = context.view.checkpoint
    return bool(old and old.latest) or any(
        isinstance(step.entry, User | Assistant) and step.entry not in current
        for step in context.view.steps
        if step.seq < cut.keep_from and step not in cut.oversized
    )


def dropped(context: Conversation, cut: Cut) -> str:
    """Stands in for a summary: the previous one, and a line for each step that goes."""
    old = context.view.checkpoint
    gone = [s for s in context.view.steps if s.seq < cut.keep_from and s not in cut.oversized]
    lines = [clip(old.latest, 200, context.estimator.cautious, 0)] if old and old.latest else []
    lines += [step.folded() for step in gone if isinstance(step.entry, Assistant)]
    text = "\n".join(["These steps were dropped without a summary:"] * bool(lines) + lines)
    text = "\n\n".join(filter(None, [old.summary if old else "", text]))
    return clip(text, min(6000, context.report().room // 6), context.estimator.cautious, 0)


def build(context: Conversation, cut: Cut, summary: str) -> Compaction:
    """Fills at most nine tenths of the room, giving it out in the order of need."""
    view, count, room = context.view, context.estimator.cautious, context.report().room
    old = view.checkpoint or Compaction(0, "")
    tail = [i for i in view.items if i.step >= cut.keep_from and i.category == "messages"]
    left = room * 9 // 10 - context.tokens(tail) - count(_HEAD + _RECALL + _PAST + _LATEST)

    def fit(text: str, tokens: int, id: int, base: int = 0) -> str:
        nonlocal left
        text = clip(text, min(tokens, left), count, id, base)
        left -= count(text)
        return text

    request = [] if cut.idle else current_request(context)
    unseen = [step for step in cut.oversized if step.entry not in request]
    current: list[User] = []
    for user in (user for user in reversed(request) if user.seq < cut.keep_from):
        text = fit(user.text, room * 6 // 10, user.seq)
        share = room // (3 if Step(user) in cut.oversized else 10)
        attached = fit(user.attached, share, user.seq, len(user.text) + 2)
        current.insert(0, replace(user, text=text, attached=attached))
    texts = sum(1 + 2 * len(step.calls) for step in unseen)
    each = min(left * 2 // 3, room // 2) // max(1, texts - 2)
    latest = "\n".join(step.transcript(lambda text, id: fit(text, each, id)) for step in unseen)
    if latest.strip():
        left += count(latest)
        latest = f"{_LATEST}\n{fit(latest, min(left * 3 // 4, room * 6 // 10), 0)}"

    carried = {user.text for user in request} | {note.text for note in view.notes.values()}
    earlier = [*old.past, *(u.text for u in _users(context) if u.seq < cut.keep_from)]
    past = [text for text in dict.fromkeys(earlier) if text and text not in carried]
    # Messages that are most of the history must shrink with it, or nothing would be gained.
    budget = min(_MOST_PAST, room // 8, max(500, context.report().categories["messages"] // 4))
    past = _shortened(past, min(budget, left // 2), context)
    left -= sum(map(count, past))
    summary = fit(summary, left * 9 // 10, 0)

    used = working_set.uses([step for step in view.steps if step.seq < cut.keep_from])
    changed = [*(name for name, use in used.items() if use.changed), *old.files_changed]
    changed = list(dict.fromkeys(changed))[:_MOST_FILES]
    read = [name for name in dict.fromkeys([*used, *old.files_read]) if name not in changed]
    read = read[:_MOST_FILES]
    lists = (("Files changed", changed), ("Files read", read))
    files = "\n".join(f"{title}: {', '.join(names)}" for title, names in lists if names)
    parts = [_HEAD.format(_RECALL * context.has_tools), summary, fit(files, room // 10, 0)]
    parts += [_PAST, *(f"Past message: {text}" for text in past)] * bool(past)
    return Compaction(
        cut.keep_from,
        "\n\n".join(filter(None, parts)),
        summary,
        tuple(note for note in view.notes.values() if note.seq < cut.keep_from),
        tuple(past),
        tuple(current),
        latest.strip(),
        tuple(read),
        tuple(changed),
    )


def _shortened(texts: list[str], budget: int, context: Conversation) -> list[str]:
    """Long messages are clipped before any is dropped, since a limit is usually a short one."""
    count = context.estimator.cautious
    sizes = [count(text) + 4 for text in texts]
    most = budget
    while most > 80 and sum(min(size, most) for size in sizes) > budget:
        most = most * 4 // 5
    kept = set()
    # The first message usually sets the task; after it, the newer the better.
    for place in [0, *range(len(texts) - 1, 0, -1)][: len(texts)]:
        if min(sizes[place], most) <= budget:
            kept.add(place)
            budget -= min(sizes[place], most)
    return [clip(texts[place], most, count, 0) for place in sorted(kept)]


def message_tokens_after(context: Conversation, compaction: Compaction) -> int:
    tail = [i for i in context.view.items if i.step >= compaction.keep_from]
    items = [*checkpoint_items(compaction, ()), *tail]
    return context.tokens([item for item in items if item.category == "messages"])
