import json

from tests.support.archives import Captures
from tests.support.command import Flowstone

TEXT = "<h1>A heading</h1><a href=/sound>Onward</a>"
SECRET = "Seven words that nobody can get at"
PAGES = {
    "sound": f"{TEXT}<details><summary>More</summary>{SECRET}</details>",
    "hover": f"<style>p {{ display: none }} h1:hover ~ p {{ display: block }}</style>{TEXT}<p>{SECRET}",
    "alert": f"{TEXT}<p role=alert hidden>{SECRET}",
    "faded": f"{TEXT}<p style=opacity:0>{SECRET}",
    "clipped": f"{TEXT}<div style=overflow:hidden><p style=position:relative;left:100%>{SECRET}</div>",
    "dead-menu": f"<style>@media (max-width: 600px) {{ a {{ display: none }} }}</style>{TEXT}",
    "covered": f"{TEXT}<div style='position:absolute;inset:0'></div>",
    "veiled": f"<body style=visibility:hidden>{TEXT}",
}


def test_browser_finds_text_out_of_reach_covered_links_and_blank_pages(tmp_path):
    captures = Captures(tmp_path)
    for name, markup in PAGES.items():
        captures.add(f"http://site.test/{name}", f"<!DOCTYPE html>{markup}")
    captures.pack("http://site.test/sound")
    flowstone = Flowstone(tmp_path)
    found = json.loads(flowstone.run("verify", captures.path, "--json", status=1).stdout)["findings"]
    names = {
        kind: {each["target"].partition("/")[2] for each in found[kind]} for kind in found if found[kind]
    }
    assert names == {
        "unreachable": {"faded", "clipped", "dead-menu", "veiled"},
        "covered": {"covered"},
        "blank": {"veiled"},
    }
    assert "0 opened in a browser" in flowstone.run("verify", captures.path, "--no-browser").stdout
