"""Makes an agent's tool results by running real tools on small projects and on installed software.

python -m tests.benchmarks.tool_outputs.make FOLDER [--seed N]

It needs go, cargo, node, gcc, git and dpkg. What must remain is picked from each result by a pattern.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

LIBRARY = Path(sysconfig.get_path("stdlib"))


def projects(root, dice):
    bad = dice.sample(range(60), 3)
    cases = "\n".join(
        f"def test_case_{n}():\n    assert double({n}) == {2 * n + (n in bad)}\n" for n in range(60)
    )
    methods = "".join(f"    def test_{n}(self): self.assertEqual({n}, {n + (n in bad)})\n" for n in range(60))
    files = {
        "py/test_double.py": f"def double(n):\n    return 2 * n\n{cases}",
        "py/check_units.py": f"import unittest\nclass Units(unittest.TestCase):\n{methods}",
        "go/go.mod": "module sums\ngo 1.20\n",
        "go/sum_test.go": 'package sums\nimport "testing"\n'
        + "".join(
            f'func TestSum{n}(t *testing.T) {{ if {str(n in bad).lower()} {{ t.Errorf("got %d", {n}) }} }}\n'
            for n in range(60)
        ),
        "rs/Cargo.toml": '[package]\nname = "sums"\nversion = "0.1.0"\nedition = "2021"\n',
        "rs/src/lib.rs": "".join(
            f"#[test] fn sum_{n}() {{ assert_eq!({n}, {n + (n in bad)}); }}\n" for n in range(60)
        ),
        "js/sum.test.js": 'const { test } = require("node:test"), assert = require("assert");\n'
        + "".join(f'test("adds {n} items", () => assert.equal({n}, {n + (n in bad)}));\n' for n in range(60)),
        "c/main.c": "".join(
            f"int f{n}(int a) {{ int spare{n}; return a + {'b' if n in bad else 1}; }}\n" for n in range(60)
        ),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    shutil.copytree(LIBRARY / "email", root / "email", ignore=shutil.ignore_patterns("__pycache__"))
    git = "git -c user.name='A Coder' -c user.email=coder@example.org"
    script = f'git init -q; for f in *.py; do git add $f; {git} commit -qm "Add $f"; done; '
    script += "sed -i s/charset/codec/ utils.py"
    subprocess.run(script, shell=True, cwd=root / "email", check=True)


def access_log(root, dice):
    """Of Python's own server, asked for the library's files and for a few that it lacks."""
    command = [sys.executable, "-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "-d", LIBRARY]
    names = [path.name for path in LIBRARY.glob("*.py")]
    with (
        (root / "access.log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            port = re.search(r"port (\d+)", server.stdout.readline())[1]
            for number in range(400):
                name = f"gone{number}.py" if dice.random() < 0.02 else dice.choice(names)
                with suppress(urllib.error.HTTPError):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/{name}").read()
        finally:
            server.kill()


# The tool, the command that makes its result, the question, and the matches that must remain.
ALL, SOME = None, 5
PYTHON = sys.executable
JOBS = [
    (
        "Bash",
        f"cd py && {PYTHON} -m pytest -v -p no:cacheprovider",
        "Fix the tests.",
        r"^E .*|\d+ failed.*?passed",
        ALL,
    ),
    (
        "Bash",
        f"cd py && {PYTHON} -m unittest -v check_units",
        "Which fail?",
        r"^FAIL: .*|^Assert.*|^FAILED.*",
        ALL,
    ),
    ("Bash", "cd go && go test -v ./...", "Fix the tests.", r"--- FAIL: \w+|sum_test.go:.*", ALL),
    (
        "Bash",
        "cd rs && cargo test --offline",
        "go on",
        r"^test .* FAILED|^ *(?:left|right): .*|^test result: F.*",
        ALL,
    ),
    ("Bash", "cd js && node --test --test-reporter=spec", "Fix them.", r"✖ adds \d+ items|\d+ == \d+", ALL),
    ("Bash", "cd js && node --test --test-reporter=tap", "Fix them.", r"^not ok .*|\d+ == \d+", ALL),
    (
        "Bash",
        "cd c && gcc -Wall -c main.c",
        "Make it build with no warning.",
        r"^main.c:\d+:\d+: (?:error|warning).*",
        ALL,
    ),
    (
        "Bash",
        f"{PYTHON} -m ruff check --isolated --select E,F,B --output-format concise email",
        "Fix it.",
        r"^email/.*",
        ALL,
    ),
    ("Bash", "grep -rn charset email --include='*.py'", "Rename charset everywhere.", r"^email/.*", ALL),
    (
        "Grep",
        "grep -rn -C2 'raise ValueError' email --include='*.py'",
        "When is that raised?",
        r"^email/.*",
        ALL,
    ),
    (
        "Glob",
        f"find {LIBRARY}/idlelib {LIBRARY}/encodings -name '*.py' | sort",
        "Which have no test?",
        r"^/.*",
        ALL,
    ),
    ("Bash", "find /usr/include/linux -maxdepth 2 -name 'n*'", "Where is the header?", r"^/.*", ALL),
    ("Bash", f"ls -l {LIBRARY}", "Which module is the largest?", r"^-.*", ALL),
    ("Bash", "dpkg -l 'libc*'", "Which versions do we have?", r"^ii +\S+ +\S+", ALL),
    (
        "Bash",
        f"{PYTHON} -m pip list --format json",
        "Which versions do we have?",
        r'(?<="version": ")[^"]+',
        ALL,
    ),
    ("Bash", f"{PYTHON} -m pip freeze --exclude-editable", "Pin these.", r"^\S+==\S+", ALL),
    ("Bash", "go list -json strings bytes sort", "What do these import?", r'(?<=\t\t")[\w/.]+(?=")', ALL),
    (
        "Bash",
        "cd rs && cargo metadata --offline --format-version 1; go env",
        "Where is the cache?",
        r"^GO\w+=.*",
        ALL,
    ),
    ("Bash", "cd email && git log --stat", "When was the parser added?", r"^commit .*|Add \S+", ALL),
    ("Bash", "cd email && git diff", "Review this.", r"^[+-] .*", ALL),
    ("Read", "cat -n email/charset.py", "Fix the encoder.", r"^ +\d+\t +\S.*", SOME),
    ("Bash", "sed -n 1,200p email/header.py", "Fix the decoder.", r"^ +\S.*", SOME),
    ("Bash", f"{PYTHON} -m pydoc json", "How do I sort keys?", r"^ +\w.{30,}", SOME),
    ("Bash", "gcc --help=warnings", "Which flag warns of shadows?", r"-Wshadow\S*", ALL),
    ("Bash", "tail -n 500 access.log", "Which files are missing?", r'GET /\S+ HTTP/1.1" 404', ALL),
    ("Bash", "tail -n 400 /var/log/dpkg.log", "What was installed last?", r"^.*\n\Z", ALL),
    ("Bash", f"du -a {LIBRARY}/xml {LIBRARY}/asyncio", "What takes the space?", r"^\d+\t.*", ALL),
]
ARGUMENTS = {
    "Read": {"file_path": "email/charset.py"},
    "Grep": {"pattern": "raise ValueError"},
    "Glob": {"pattern": "*.py"},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    dice, cases = random.Random(options.seed), []
    with tempfile.TemporaryDirectory() as name:
        projects(root := Path(name), dice)
        access_log(root, dice)
        for number, (tool, command, question, pattern, count) in enumerate(JOBS):
            env = os.environ | {
                "GOTOOLCHAIN": "local",
                "GOPROXY": "off",
                "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            }
            text = subprocess.run(
                f"({command}) 2>&1", shell=True, cwd=root, env=env, capture_output=True, text=True
            ).stdout
            if not (needed := re.findall(pattern, text, re.MULTILINE)):
                raise SystemExit(f"`{command}` gave nothing to look for:\n{text[:300]}")
            file = f"{number:02}-{re.sub(r'cd .* && |/.*? -m ', '', command).split()[0]}.txt"
            (options.folder / file).write_text(text)
            case = {
                "file": file,
                "tool": tool,
                "arguments": ARGUMENTS.get(tool, {"command": command}),
                "question": question,
            }
            cases.append(case | {"must_remain": dice.sample(needed, count) if count else needed})
    (options.folder / "cases.json").write_text(json.dumps(cases, indent=1))


if __name__ == "__main__":
    main()
