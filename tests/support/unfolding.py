"""Undoes the folds that lose nothing, as a reader would, with none of the product's code."""

import re


def unfolded(text):
    """Lines of words, paths in braces, and search results under headings."""
    lines = text.rstrip("\n").split("\n")
    if lines[-1].startswith("[reformatted, no value omitted"):
        lines.pop()
    root, heading, out, at = "", "", [], 0
    while at < len(lines):
        line, at = lines[at], at + 1
        following = lines[at] if at < len(lines) else ""
        if start := re.fullmatch(r"\[each path starts with (.*)\]", line):
            root = start[1]
        elif run := re.fullmatch(r"\[next (\d+) lines: (.*)\]", line):
            separator = re.search(r"\{\}([,;|\t])|([,;|\t])\{\}", run[2])
            for row in lines[at : at + int(run[1])]:
                cells = iter(row.split(separator[separator.lastindex] if separator else None))
                out.append(re.sub(r"\{\}", lambda _, cells=cells: next(cells), run[2]))
            at += int(run[1])
        elif braces := re.fullmatch(r"(.*[/\\])\{(.*)\}", line):
            out += [root + braces[1] + name for name in braces[2].split(",")]
        elif heading and (under := re.match(r"\d+([:-])|(?=[:-])", line)) and line != "--":
            out.append(heading + (under[1] or "") + line)
        elif re.fullmatch(r"[\w./-]*[./]\w+", line) and re.match(r"\d+[:-]|:", following):
            heading = line
        elif heading and not line:
            heading = ""
        else:
            out.append(root + line)
    return "\n".join(out)


def words(text):
    return [line.split() for line in text.split("\n") if line.strip()]
