"""A program that puts one question to an archive's index: JSON in, and JSON as the last line out.

It runs apart from the viewer because libzim can crash or hang on a damaged file.
"""

import json
import sys

COUNTED = 20_000


def main() -> None:
    from libzim.reader import Archive
    from libzim.search import Query, Searcher

    path, query, start, count = json.load(sys.stdin)
    archive = Archive(path)
    search = Searcher(archive).search(Query().set_query(query))
    # Xapian's own estimate may be far out.
    paths = list(search.getResults(0, max(COUNTED, start + count + 1)))
    total = len(paths) if len(paths) < COUNTED else max(len(paths), search.getEstimatedMatches())
    found = [archive.uuid.hex, total, paths[start : start + count]]
    sys.stdout.write("\n" + json.dumps(found))


if __name__ == "__main__":
    main()
