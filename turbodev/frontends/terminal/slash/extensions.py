"""Commands about modes, skills, servers and lasting notes."""

from __future__ import annotations

from turbodev import figures
from turbodev.errors import UsageError, suggest
from turbodev.frontends.terminal import drawing
from turbodev.frontends.terminal.chat import Chat
from turbodev.text import one_line

_DESCRIPTION_WIDTH = 120


async def mode(chat: Chat, argument: str) -> None:
    """Switch mode: /mode [edit | plan | read | your own]"""
    modes = chat.session.project.modes()
    rows = [(name, f"{name:10} {description}") for name, description in modes.items()]
    if name := argument.lower() or await chat.screen.pick("Mode", rows):
        await chat.session.set_mode(name)
        chat.out.say(f"Mode: {name}. {modes[name]}")


async def skills(chat: Chat, argument: str) -> None:
    """List the skills, with the tokens that each adds when it is loaded"""
    if not (known := chat.session.project.skills()):
        chat.out.say("There are no skills. Each is a folder with a SKILL.md, in .turbodev/skills/.")
        return
    table = drawing.table("skill", ">tokens", "")
    for skill in known:
        table.add_row(
            drawing.text(f"/{skill.name} (loaded)" if skill.loaded else f"/{skill.name}", "cyan"),
            figures.tokens(skill.tokens),
            drawing.text(one_line(skill.description, _DESCRIPTION_WIDTH)),
        )
    chat.out.print("note", table)


async def mcp(chat: Chat, argument: str) -> None:
    """List MCP servers and their tokens, or switch one: /mcp [on | off NAME]"""
    servers = chat.session.servers
    if not servers.listed():
        chat.out.say("No MCP server is in use. `turbodev mcp add` sets one up.")
        return
    if argument:
        await _switch_server(chat, argument.split())
    table = drawing.table("server", ">tools", ">tokens", "")
    for server in servers.listed():
        state = f"failed: {server.problem}" if server.state == "failed" else server.state
        if server.state == "ready" and server.offered_tokens is None:
            state = f"deferred, saving {figures.tokens(server.tokens)} a request"
        tokens = figures.tokens(server.offered_tokens or 0)
        table.add_row(drawing.text(server.name), str(server.tools), tokens, drawing.text(state))
    chat.out.print("note", table)


async def _switch_server(chat: Chat, words: list[str]) -> None:
    """With neither "on" nor "off", the server goes to the state that it is not in."""
    states = {server.name: server.state for server in chat.session.servers.listed()}
    name = " ".join(word for word in words if word not in ("on", "off"))
    if name not in states:
        raise UsageError(f"Write /mcp off NAME or /mcp on NAME.{suggest(name, states)}")
    on = "on" in words or ("off" not in words and states[name] in ("off", "failed"))
    await chat.session.servers.switch(name, on)


async def memory(chat: Chat, argument: str) -> None:
    """Show the notes that every session gets, or add one: /memory [--user] [NOTE]"""
    project = chat.session.project
    for_user = argument.split()[:1] == ["--user"]
    note = argument.removeprefix("--user").strip() if for_user else argument
    if note:
        project.remember(note, for_every_project=for_user)
    notes = project.memory()
    for name, text in notes.items():
        chat.out.say(name, "bold")
        chat.out.say(text)
    if not notes:
        chat.out.say("There are no notes. /memory NOTE adds one for every session of this project.")


async def init(chat: Chat, argument: str) -> None:
    """Have the model write a short AGENTS.md"""
    project = chat.session.project
    await chat.turn(f"{project.request_for_a_guide()}\n\n{argument}".strip())
    project.reread_rules()
