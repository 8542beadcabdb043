"""Commands about modes, skills, servers and lasting notes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from turbodev import figures, paths
from turbodev.agent import Prompt
from turbodev.config.file import read_user_text
from turbodev.errors import UsageError, suggest
from turbodev.frontends.terminal import drawing
from turbodev.prompts import prompt
from turbodev.text import one_line, write_atomically
from turbodev.tools.patching import rewritten

if TYPE_CHECKING:
    from turbodev.frontends.terminal.repl import Repl


async def mode(repl: Repl, argument: str) -> None:
    """Switch mode: /mode [edit | plan | read | your own]"""
    modes = repl.session.workspace.modes
    rows = [(name, f"{name:10} {mode.description}") for name, mode in modes.items()]
    if name := argument.lower() or await repl.screen.pick("Mode", rows):
        await repl.session.switch_mode(name)
        repl.out.say(f"Mode: {name}. {modes[name].description}")


async def skills(repl: Repl, argument: str) -> None:
    """The skills, and what each adds when it is loaded"""
    context, known = repl.session.context, repl.session.workspace.skills
    if not known:
        return repl.out.say(
            "There are no skills. Each is a folder with a SKILL.md, in .turbodev/skills/."
        )
    table = drawing.table("skill", ">body", "")
    for name, skill in known.items():
        loaded = " (loaded)" * (("skill", name) in context.view.notes)
        table.add_row(
            drawing.text(f"/{name}{loaded}", "cyan"),
            figures.tokens(len(skill.body.encode()) // 4),
            drawing.text(one_line(skill.description, 120)),
        )
    return repl.out.print("note", table)


async def mcp(repl: Repl, argument: str) -> None:
    """MCP servers and their token cost: /mcp [on | off NAME]"""
    session, words = repl.session, argument.split()
    links = session.hub.links
    if not links:
        return repl.out.say("No MCP server is in use. `turbodev mcp add` sets one up.")
    if words:
        name = " ".join(word for word in words if word not in ("on", "off"))
        if name not in links:
            raise UsageError(f"Write /mcp off NAME or /mcp on NAME.{suggest(name, links)}")
        on = "on" in words or ("off" not in words and links[name].state in ("off", "failed"))
        await session.switch_server(name, on)
    offered = {
        row.label: row.tokens for row in session.context.rows() if row.category == "mcp_tools"
    }
    table = drawing.table("server", ">tools", ">tokens", "")
    for name, link in links.items():
        state = f"{link.state}: {link.problem}" if link.state == "failed" else link.state
        if link.state == "ready" and name not in offered:
            state = f"deferred, saving {figures.tokens(link.tokens)} a request"
        tokens = figures.tokens(offered.get(name, 0))
        table.add_row(drawing.text(name), str(len(link.tools)), tokens, drawing.text(state))
    return repl.out.print("note", table)


async def memory(repl: Repl, argument: str) -> None:
    """Show the lasting notes, or add one: /memory [--user] [note]"""
    workspace = repl.session.workspace
    user, project = workspace.reader.homes("memory.md")
    path = user if argument.split()[:1] == ["--user"] else project
    if note := argument.removeprefix("--user" * (path == user)).strip():
        if path == project and not path.resolve().is_relative_to(workspace.root):
            raise UsageError(f"{paths.shown(path)} links outside the project, so it is left alone.")
        old = read_user_text(path).rstrip() if path.is_file() else ""
        content = f"{old}\n- {note}\n".lstrip()
        write_atomically(path, rewritten(path.read_bytes() if old else None, content))
        workspace.reread_rules()
        repl.session.changed()
    found = [path for path in (user, project) if path.is_file()]
    for path in found:
        repl.out.say(paths.shown(path, workspace.root), "bold")
        repl.out.say(workspace.reader.text(path).strip())
    if not found:
        repl.out.say("There are no notes. /memory NOTE adds one for every session of this project.")


async def init(repl: Repl, argument: str) -> None:
    """Have the model write a short AGENTS.md"""
    session = repl.session
    if "write" not in session.context.prefix.tools:
        raise UsageError("/init has to write a file: it needs edit mode and a model with tools.")
    await repl.turn(Prompt(f"{prompt('init')}\n\n{argument}".strip()))
    session.workspace.reread_rules()
    session.changed()
