"""An option may stand before the name of a subcommand."""


def test_mcp_takes_cwd_before_its_subcommand(box):
    other = box.write("../list/.git/HEAD", "").parents[1]
    box.run("mcp", "--cwd", str(other), "add", "idle", "--", "true")
    assert (other / ".mcp.json").exists() and not (box.project / ".mcp.json").exists()
    assert "idle: true" in box.run("mcp", f"--cwd={other}", "list").stdout
    # Here `list` is the folder's name.
    assert "idle: true" in box.run("mcp", "--cwd", "list", cwd=other.parent).stdout
