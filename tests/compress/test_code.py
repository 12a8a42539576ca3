import argparse
import ast
import dataclasses
import inspect
import typing

import pytest
from tests.benchmarks.compression.cases import signatures

from flowstone.compress import code
from flowstone.compress.code.source import parsed
from flowstone.compress.options import Options

WORK = "total = secret(1) + secret(2) + secret(3)"
PYTHON = f'''\
"""A remark."""
import os
try: import fast
except ImportError: fast = None
TABLE = {list(range(50))}

class Shelf(Base):
    size: int = 3

    @cached
    async def load(self, path: str,
                   strict=False) -> bytes:
        def inner(x):
            {WORK}
        if strict:
            raise errors.Missing(path)  # A remark.

def other():
    return """chosen
  and indented oddly"""
'''
# The source, and what must stay of it.
SAMPLES = {
    "py": (
        PYTHON,
        ["import os", "import fast", "size: int = 3", "@cached", "#11-16 raises errors.Missing", "inner(x)"],
    ),
    "js": (
        f"""import fs from 'fs';
// A remark.
(function () {{
  const load = async (path) => {{ {WORK}; throw new Missing(path); }};
  Shelf.prototype.put = function (item) {{ {WORK}; }};
  function other() {{ return "chosen, and long enough to fold"; }}
  return {{ size(unit) {{ {WORK}; }}, drop: function (item) {{ {WORK}; }} }};
}})();""",
        [
            "import fs",
            "load = async (path) => {/* 4 raises Missing */}",
            "put = function (item)",
            "size(unit)",
        ],
    ),
    "ts": (
        f"""/** A remark. */
export interface Item {{ id: number }}
export class Shelf<T> {{ private load(path: string): T {{ {WORK}; }} }}
export function other(): string {{ return "chosen, and long enough to fold"; }}""",
        ["interface Item { id: number }", "private load(path: string): T {/* 3 */}"],
    ),
    "go": (
        f"""package shelf
type Shelf struct {{
\t// A remark.
\tsize int // A remark.
\tname string
}}
func (s *Shelf) Load(path string) error {{ {WORK}; return ErrMissing }}
func other() string {{ return "chosen, and long enough to fold" }}
""",
        ["size int\n", "Load(path string) error {/* 7 raises ErrMissing */}"],
    ),
    "rs": (
        f"""use std::fs;
/// A remark.
pub struct Shelf {{ size: u8 }}
impl Shelf {{
    pub fn load(&self) -> Result<u8, Fault> {{ fn inner(x: u8) {{}} {WORK}; Err(Fault::Missing) }}
}}
fn other() -> &'static str {{ "chosen, and long enough to fold" }}""",
        [
            "use std::fs;",
            "{ size: u8 }",
            "Result<u8, Fault> {/* 5 raises Fault::Missing */",
            "fn inner(x: u8)",
        ],
    ),
    "java": (
        f"""import java.util.List;
/* A remark. */
public class Shelf {{
    public Shelf(int size) throws IOException {{ {WORK}; throw new Missing(); }}
    void start() {{ run(new Runnable() {{ public void run() {{ {WORK}; }} }}); }}
    String other() {{ return "chosen, and long enough to fold"; }}
}}""",
        ["import java.util.List;", "throws IOException {/* 4 raises Missing */}", "public void run()"],
    ),
    "c": (
        f"""#include <stdio.h>
/* A remark. */
static int table[] = {{{str(list(range(90)))[1:-1]}}};
static int load(const char *path) {{ {WORK}; }}
char *other(void) {{ return "chosen, and long enough to fold"; }}
""",
        ["#include <stdio.h>", "table[] = {/* 3 */};", "load(const char *path) {/* 4 */}"],
    ),
}


@pytest.mark.parametrize("ending", SAMPLES)
@pytest.mark.parametrize("way", ["by name", "by look", "saved on Windows"])
def test_bodies_fold_and_the_rest_still_parses(ending, way):
    source, kept = SAMPLES[ending]
    options = Options(name=f"shelf.{ending}" if way == "by name" else "")
    if way == "saved on Windows":
        source = "\ufeff" + source.replace("\n", "\r\n")
    assert code.recognizes(source, options)
    shrunk = code.shrink(source, options)
    assert [text for text in kept if text not in shrunk.text.replace("\r", "")] == []
    assert [word for word in ("secret", "remark", "chosen") if word in shrunk.text] == []
    marked = f"{shrunk.text}\n{shrunk.comment.format('[marker]')}\n"
    assert not parsed(marked, Options(name=f"shelf.{ending}")).root.has_error


@pytest.mark.parametrize("ending", SAMPLES)
def test_function_that_the_query_names_stays_whole(ending):
    shown = code.shrink(SAMPLES[ending][0], Options(query="What does other() return?")).text
    assert "chosen" in shown
    assert "secret" not in shown


@pytest.mark.parametrize("module", [argparse, dataclasses, typing])
def test_python_keeps_every_signature(module):
    source = inspect.getsource(module)
    shown = code.shrink(source, Options(query="add_argument")).text
    assert signatures(shown) == signatures(source)
    assert len(shown) < len(source) / 3


@pytest.mark.parametrize("indent", ["\t", "  "])
def test_whole_function_fits_the_indentation_around_it(indent):
    shown = code.shrink(PYTHON.replace("    ", indent), Options(query="inner and other")).text
    ast.parse(shown)
    assert WORK in shown and "chosen" in shown
    assert "48, 49" not in shown


def test_markers_count_lines_from_the_start_of_the_original():
    assert "#111-116" in code.shrink(PYTHON, Options(first_line=101)).text


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (PYTHON + "def broken(:\n", Options(name="shelf.py")),
        (PYTHON, Options(lossless=True)),
        ("Dear all,\nimport taxes\nare due.\n", Options()),
        (f"# Manual\n\n```python\n{PYTHON}```\n", Options()),
    ],
)
def test_what_is_not_whole_code_is_left_alone(text, options):
    assert code.shrink(text, options) is None
