import contextlib
import sqlite3
import subprocess
import sys

import pytest

from textgraft.data import Parse, Span
from textgraft.data.parsing.backends import ParseCache

PARSE = Parse([(0, 1), (2, 3)], [Span(0, 2, "NP")])


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTGRAFT_CACHE", str(tmp_path))


def test_entries_are_keyed_by_text_and_version():
    ParseCache("one").write({"a b": PARSE, "\ud800": Parse([], [], "empty")})
    found = ParseCache("one").read(["a b", "a  b", "\ud800"])
    assert found == {"a b": PARSE, "\ud800": Parse([], [], "empty")}
    assert ParseCache("two").read(["a b"]) == {}


def test_a_failure_is_tried_again():
    ParseCache("one").write({"a": Parse([(0, 1)], [], "failed")})
    assert ParseCache("one").read(["a"]) == {}


def test_damage_counts_as_absence():
    cache = ParseCache("one")
    cache.write({"a b": PARSE})
    with contextlib.closing(sqlite3.connect(cache.path)) as database, database:
        database.execute("UPDATE parses SET parse = '[[0'")
    assert cache.read(["a b"]) == {}
    cache.path.write_bytes(b"not a database" * 100)
    cache.write({"a b": PARSE})
    assert cache.read(["a b"]) == {"a b": PARSE}


def test_processes_can_write_at_once(tmp_path):
    script = """
import sys
from textgraft.data.parsing.backends import Parse, ParseCache
print(flush=True)
input()
for i in range(40):
    ParseCache("one").write({f"{sys.argv[1]} {i}": Parse([(0, i)]), "shared": Parse([])})
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", script, name], **pipes) for name in "abc"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.close()
    assert [writer.wait(120) for writer in writers] == [0, 0, 0]
    expected = {f"{name} {i}": Parse([(0, i)], []) for name in "abc" for i in range(40)}
    assert ParseCache("one").read(list(expected)) == expected
