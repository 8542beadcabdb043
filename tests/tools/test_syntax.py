"""Noticing that a change broke a file's syntax."""

import pytest

from turbodev.tools.files.syntax import new_fault

GOOD_AND_BROKEN = {
    "a.py": ("x = 1\nif x:\n    y = 2\n", "x = 1\nif x\n    y = 2\n"),
    "b.PY": ("def f():\n    return 1\n", "x = 1\nreturn 1\n"),
    "a.json": ('{\n"a": 1\n}\n', '{\n"a": off\n}\n'),
    "a.toml": ("a = 1\nb = 2\n", "a = 1\nb = two\n"),
    "a.yml": ("a: !Ref b\nc: d\n", "a: !Ref b\nc: d: e\n"),
    "a.sh": ("ls\nif true; then ls; fi\n", "ls\nif true; then ls\n"),
    "a.js": ("let a;\nf(<b/>);\n", "let a;\nf(1;\n"),
    "a.ts": ("let a;\nlet b = <T>c;\n", "let a;\nlet b: = 1;\n"),
    "a.tsx": ("let a: T;\nf(<b/>);\n", "let a: T;\nf(<b/>;\n"),
    "a.go": ("package a\nfunc f() {}\n", "package a\nfunc f( {}\n"),
    "a.rs": ("use a;\nfn f() {}\n", "use a;\nfn f() { let = 1; }\n"),
    "A.java": ("class A {\nint a = 1;\n}\n", "class A {\nint a = 1\n}\n"),
}


@pytest.mark.parametrize("name", GOOD_AND_BROKEN)
def test_a_new_error_is_named_with_its_line(name):
    good, broken = (text.encode() for text in GOOD_AND_BROKEN[name])
    said = new_fault(name, good, broken)
    assert "at line 2" in said and said.endswith(broken.decode().split("\n")[1])
    assert "at line 2" in new_fault(name, None, broken)
    assert not new_fault(name, None, b"\xef\xbb\xbf" + good.replace(b"\n", b"\r\n"))
    assert not new_fault(name, broken, broken + b"\n")


def test_what_cannot_be_judged_is_let_be(recwarn):
    assert not new_fault("tsconfig.json", None, b'{\n  // strict\n  "a": 1\n}')
    assert not new_fault("deep.json", None, b"[" * 100_000)
    assert not new_fault("notes.txt", None, b"if (")
    assert not new_fault("a.py", None, b'x = "\\d" is "a"\n') and not recwarn
