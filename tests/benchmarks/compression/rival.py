"""Runs Headroom in an environment of its own: [text, query] pairs in, [output, CPU seconds] pairs out."""

import contextlib
import json
import os
import sys
import time

# By default it uploads usage and downloads models. It reads these as it is imported.
OFFLINE = {
    "HEADROOM_OFFLINE": "1",
    "HEADROOM_BEACON": "off",
    "HEADROOM_TELEMETRY": "off",
    "HEADROOM_UPDATE_CHECK": "off",
    "HEADROOM_BINARIES_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "HF_HUB_OFFLINE": "1",
}
PROSE_KEPT = 0.3  # about what Flowstone keeps


def run(jobs):
    os.environ.update(OFFLINE)
    from headroom.transforms.content_router import ContentRouter, ContentRouterConfig
    from headroom.transforms.html_extractor import HTMLExtractor
    from headroom.transforms.text_crusher import TextCrusher

    # Its code compressor is off unless asked for.
    router = ContentRouter(ContentRouterConfig(enable_code_aware=True))
    router.compress(jobs[0][0] + "\n")
    for text, query in jobs:
        start = time.process_time()
        if query:  # Without its prose model the router leaves prose whole, so its other method is called.
            output = TextCrusher().compress(text, query, PROSE_KEPT).compressed
        elif "<html" in text[:5000].lower():  # The router misses many pages.
            output = HTMLExtractor().extract(text).extracted
        else:
            output = router.compress(text).compressed
        yield output, time.process_time() - start


def run_requests(requests):
    """As its proxy treats a request, with each tool's name in view."""
    os.environ.update(OFFLINE)
    from headroom import compress

    return [compress(request["messages"]).messages for request in requests]


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        results = list((run_requests if "--requests" in sys.argv else run)(json.load(sys.stdin)))
    json.dump(results, sys.stdout)
