"""From a change to a pull request: /review, /commit and /pr."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from turbodev.errors import CostLimitError, NeedsBranchError, ProviderError, TurbodevError
from turbodev.events import Activity, ToolProgress
from turbodev.frontends.terminal import code, drawing, markdown
from turbodev.frontends.terminal.chat import Chat
from turbodev.messages import ToolCall
from turbodev.text import count_of, spelled_out

if TYPE_CHECKING:
    from turbodev.api import CommitPlan, FileDiff, PushPlan

_MOST_LEFT_OUT = 10
_MOST_DIFF_ROWS = 500  # of one file
_DONE = "/"  # no file has this name
_Draft = Callable[[str], Awaitable[str]]  # from the user's wish to a text


async def review(chat: Chat, argument: str) -> None:
    """Have a subagent review the changes: /review [BRANCH] [FOCUS]"""
    plan = await chat.session.shipping.reviews.plan(argument)
    chat.out.say(f"Reviewing {plan.subject}: {_totals(plan.files)}", "bold")
    call = ToolCall("", "review", "{}")
    report = await chat.session.shipping.reviews.run(
        plan, lambda step: chat.out.emit(ToolProgress(call, step))
    )
    chat.out.end()
    chat.out.print("reply", markdown.whole(report))
    chat.out.say("The model has this review too, so you can ask it to fix a finding.", "dim")


async def commit(chat: Chat, argument: str) -> None:
    """Draft a commit, and make it once you approve: /commit [HINT | -m MESSAGE]"""
    commits = chat.session.shipping.commits
    own_message = _unquoted(argument.removeprefix("-m ")) if argument.startswith("-m ") else ""
    plan = await commits.plan()
    message = drafted = own_message
    while True:
        if plan.files and not message:
            message = drafted = await _drafted(chat, partial(commits.draft, plan), argument)
        _show_commit(chat, plan, message)
        key = await _choose_for_commit(chat, plan, message)
        if key == "n":
            chat.out.say("Nothing was committed.")
            return
        if key == "y":
            if await _commit(chat, plan, message):
                return
            choices = {"y": "show the commit again", "n": "stop"}
            if await chat.screen.choose("Try again?", choices) == "n":
                return
            plan = await commits.plan(plan.names)
        elif key == "f":
            before = plan.names
            plan = await commits.plan(await _chosen_files(chat, plan))
            if plan.names != before and message == drafted and not own_message:
                message = ""  # the draft was about other files
        else:
            message = await _revised(chat, key, message, partial(commits.draft, plan))


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _show_commit(chat: Chat, plan: CommitPlan, message: str) -> None:
    chat.out.gap()
    where = f"to {plan.branch}" if plan.branch else "with no branch checked out"
    chat.out.say(f"Commit {where}: {_totals(plan.files)}", "bold")
    _show_files(chat, plan.files, plan.cautions)
    if plan.left_out:
        chat.out.say("Left out:", "bold")
        for name, reason in list(plan.left_out.items())[:_MOST_LEFT_OUT]:
            _say_indented(chat, f"{spelled_out(name)} ({reason})", "dim")
        if len(plan.left_out) > _MOST_LEFT_OUT:
            _say_indented(chat, f"and {len(plan.left_out) - _MOST_LEFT_OUT:,} more", "dim")
    _show_text(chat, "Message:", message)
    _show_hooks(chat, plan.hooks)


async def _choose_for_commit(chat: Chat, plan: CommitPlan, message: str) -> str:
    choices = {"y": "commit"} if plan.files and message else {}
    if plan.files:
        choices |= {"d": "show the diff", "e": "edit the message", "r": "have it drafted again"}
    choices |= {"f": "choose the files", "n": "do not commit"}
    while (key := await chat.screen.choose("Commit this?", choices)) == "d":
        _show_diffs(chat, plan.files)
    return key


async def _chosen_files(chat: Chat, plan: CommitPlan) -> set[str]:
    chosen, names = plan.names, sorted(plan.names | plan.left_out.keys())
    while True:
        rows = [(name, f"[{'x' if name in chosen else ' '}] {spelled_out(name)}") for name in names]
        title = "Pick a file to add it to the commit, or to leave it out"
        name = await chat.screen.pick(title, [(_DONE, "Done"), *rows])
        if name is None or name == _DONE:
            return chosen
        chosen ^= {name}


async def _commit(chat: Chat, plan: CommitPlan, message: str) -> bool:
    """False if it failed. The message is then still at hand for another try."""
    chat.out.gap()
    chat.out.begin()
    try:
        done = await chat.session.shipping.commits.make(
            plan, message, chat.out.follow("git commit")
        )
    except TurbodevError as error:
        chat.out.end()
        chat.out.say(str(error), "red")
        return False
    chat.out.end()
    chat.out.say(f"Committed {done.summary}", "green")
    if done.added_by_hooks:
        chat.out.say(f"A hook added {', '.join(done.added_by_hooks)} to the commit.", "yellow")
    return True


async def pull_request(chat: Chat, argument: str) -> None:
    """Push this branch and open a pull request with gh: /pr [BRANCH to merge into]"""
    requests = chat.session.shipping.pull_requests
    try:
        plan = await requests.plan(argument)
    except NeedsBranchError as error:
        chat.out.say(str(error))
        if not (name := await chat.screen.ask("Name a new branch for them (Enter to stop):")):
            return
        plan = await requests.plan(argument, new_branch=name)
    github = await requests.ask_gh(plan)
    _show_push(chat, plan)
    if github.obstacle or github.open_request:
        chat.out.say(github.obstacle or f"Its pull request is {github.open_request}", "yellow")
        choices = {"p": "push, and open nothing", "n": "do not push"}
        key, text = await chat.screen.choose("Push the branch?", choices), ""
    else:
        key, text = await _choose_for_pull_request(chat, plan)
    if key == "n":
        chat.out.say("Nothing was pushed.")
        return
    chat.out.begin()
    await requests.push(plan, chat.out.follow("git push"))
    chat.out.say(f"Pushed {plan.branch} to {plan.remote}.", "green")
    if key != "p":
        chat.out.say(f"Opened {await requests.open(plan, text, as_draft=key == 'w')}", "green")
    elif not github.open_request and plan.page_to_open_by_hand:
        chat.out.say(f"Open the pull request at {plan.page_to_open_by_hand}")


def _show_push(chat: Chat, plan: PushPlan) -> None:
    branch = f"the new branch {plan.branch}" if plan.is_new_branch else plan.branch
    chat.out.say(spelled_out(f"Push {branch} to {plan.remote} ({plan.address})"), "bold")
    commits = count_of(len(plan.messages), "commit")
    chat.out.say(f"{commits} to merge into {plan.base}:", "bold")
    for message in plan.messages:
        _say_indented(chat, message.partition("\n")[0])
    chat.out.say(f"{_totals(plan.files)}:", "bold")
    _show_files(chat, plan.files, {})
    for name, warning in plan.warnings.items():
        chat.out.say(f"A commit may expose a secret in {spelled_out(name)}: {warning}.", "red")
    if not plan.is_base_pushed:
        chat.out.say(f"{plan.base} was never pushed, so its history is pushed too.", "yellow")
    if plan.uncommitted:
        files = count_of(plan.uncommitted, "file")
        chat.out.say(f"The uncommitted changes in {files} are not pushed.", "yellow")
    _show_hooks(chat, plan.hooks)


async def _choose_for_pull_request(chat: Chat, plan: PushPlan) -> tuple[str, str]:
    """The key that ended the dialogue, and the pull request's text."""
    draft = partial(chat.session.shipping.pull_requests.draft, plan)
    text = await _drafted(chat, draft, "")
    while True:
        _show_text(chat, "Title and description:", text)
        choices = {"y": "push and open it", "w": "push and open it as a draft"} if text else {}
        choices |= {"p": "push, and open nothing", "d": "show the diff", "e": "edit the text"}
        choices |= {"r": "have it written again", "n": "do not push"}
        key = await chat.screen.choose("Push and open this pull request?", choices)
        if key == "d":
            _show_diffs(chat, plan.files)
        elif key in ("e", "r"):
            text = await _revised(chat, key, text, draft)
        else:
            return key, text


async def _drafted(chat: Chat, draft: _Draft, wish: str) -> str:
    """Empty if the model gives none. The user can then write the text."""
    chat.out.begin()
    chat.out.emit(Activity("Drafting"))
    try:
        return await draft(wish)
    except (ProviderError, CostLimitError) as error:
        chat.out.say(f"{error} You can write the text yourself.", "yellow")
        return ""
    finally:
        chat.out.end()


async def _revised(chat: Chat, key: str, text: str, draft: _Draft) -> str:
    if key == "r":
        wish = await chat.screen.ask("What should be different? (Enter to skip)")
        return await _drafted(chat, draft, f"{wish}\n\nThe last draft was:\n{text}") or text
    try:
        edited = await chat.screen.lend(lambda: click.edit(f"{text}\n", extension=".md"))
    except click.ClickException as error:
        chat.out.say(f"{error.message}. Set EDITOR to your editor.", "red")
        return text
    return text if edited is None else edited.strip()


def _totals(files: Sequence[FileDiff]) -> str:
    added, removed = sum(len(f.added) for f in files), sum(len(f.removed) for f in files)
    return f"{count_of(len(files), 'file')}, +{added:,} -{removed:,}"


def _show_files(chat: Chat, files: Sequence[FileDiff], cautions: Mapping[str, str]) -> None:
    """Lists every file, however many there are, so that none is committed or pushed unseen."""
    for file in files:
        line = f"{file.status:7} {spelled_out(file.name)}  {file.counts}"
        if file.name in cautions:
            _say_indented(chat, f"{line} ({cautions[file.name]})", "yellow")
        else:
            _say_indented(chat, line)


def _show_diffs(chat: Chat, files: Sequence[FileDiff]) -> None:
    for file in files:
        chat.out.say(f"{spelled_out(file.name)} {file.counts}", "bold")
        if file.hunks:
            shown = code.diff(f"--- a\n+++ b\n{file.hunks}", _MOST_DIFF_ROWS)
            chat.out.print("note", drawing.indented(shown))
        if file.hunks.count("\n") > _MOST_DIFF_ROWS:
            _say_indented(chat, f"Only the first {_MOST_DIFF_ROWS} lines are shown.", "dim")


def _show_text(chat: Chat, heading: str, text: str) -> None:
    if text:
        chat.out.say(heading, "bold")
        _say_indented(chat, spelled_out(text))


def _show_hooks(chat: Chat, hooks: Sequence[str]) -> None:
    if hooks:
        chat.out.say(f"Git hooks that will run: {', '.join(hooks)}", "dim")


def _say_indented(chat: Chat, text: str, style: str = "") -> None:
    chat.out.print("note", drawing.indented(drawing.text(text, style)))
