"""Every built-in tool, in the order in which the model is told of them."""

from turbodev.tools.editing import Edit, Write
from turbodev.tools.kit import BuiltInTool
from turbodev.tools.reading import Read
from turbodev.tools.recall import Recall
from turbodev.tools.search import Search
from turbodev.tools.shell import Bash
from turbodev.tools.skill import SkillTool
from turbodev.tools.task import Task

BUILT_IN: tuple[type[BuiltInTool], ...] = (
    Read,
    Search,
    Edit,
    Write,
    Bash,
    Recall,
    Task,
    SkillTool,
)

# The names that a mode's `tools` may hold. "mcp" stands for the tools of every MCP server.
NAMES = (*(tool.spec.name for tool in BUILT_IN), "mcp")
