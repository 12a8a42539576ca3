import pytest

from flowstone.compress.html.content import content_of, main_content
from flowstone.content.parse import parse_page

URL = "https://example.org/docs/page.html"
MENU = "".join(f'<li><a href="/{n}">Menu entry {n}</a>' for n in range(12))
SCRIPTS = "<script src=ad.js></script>" * 20
STORY = "".join(
    f"<p>Paragraph {n} of the story tells at some length what the council did next." for n in range(12)
)
ARTICLE = f"""<title>Bridge opens - The Paper</title><p itemscope itemtype=https://schema.org/NewsArticle></p>
<header><h1>The Paper, since 1901</h1></header><ul>{MENU}</ul>
<div class=with-sidebar><h1>Bridge opens</h1><div class=byline>By A. Writer</div><div>{STORY}
<p><a href=/other>Read more: another story altogether</a><div class=shareBar>Share this</div></div>
<div id=comments><div>{"<p>A reader disagrees with all this, and goes on about it." * 20}</div></div>
<ul>{"<li><h3><a href=/t>Teaser</a></h3><p>A summary of another story that reads like prose." * 9}</ul>
</div>"""


def markdown(body, url=URL):
    return main_content(f"<main>{body}</main>", url).markdown


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("<h2>Use<a href=#use>¶</a></h2>", "## Use"),
        ("<h2>1.&nbsp;Use</h2>", "## 1. Use"),
        ("<a href=../a.html#b title=T>next</a>", "[next](https://example.org/a.html#b)"),
        ("<a href=#below>below</a>", "below"),
        ("<a href=' java\tscript:go()'>go</a>", "go"),
        ("<a href='data:text/html,x'>go</a><img src='data:image/png,x'>", "go"),
        ("<img src=a.png alt=Plan><img src=b.png>", "![Plan](https://example.org/docs/a.png)"),
        ("<div class=highlight-python><div><pre>a\n  b</pre></div></div>", "```python\na\n  b\n```"),
        ("<pre><code class='hljs lang-js'>a<br>```</code></pre>", "````js\na\n```\n````"),
        ("<p>&lt;script> [a](b) *c* snake_case _d_", r"\<script> \[a\](b) \*c\* snake_case \_d\_"),
        (r"<code>a\_b</code>", r"`a\_b`"),
        (
            "<table><tr><th colspan=2>a<tr><td rowspan=2>b<td>c|d<tr><td>e</table>",
            "| a |  |\n| --- | --- |\n| b | c\\|d |\n| b | e |",
        ),
        (
            "<table><tr><th colspan=100>all<tr><td>a<td>b</table>",
            "| all |  |\n| --- | --- |\n| a | b |",
        ),
        (
            "<table><tr><th>a<th>b<tr><td rowspan=30>c" + "<td>d<tr>" * 29 + "<td>d</table>",
            "| a | b |\n| --- | --- |\n| c | d |" + "\n| c | d |" * 29,
        ),
        (
            "<table><thead><tr><th rowspan=9>a<th>b<tbody><tr><td rowspan=0>c<td>d<tr><td>e</table>",
            "| a | b |\n| --- | --- |\n| c | d |\n| c | e |",
        ),
        ("<table><tr><td><h1>Layout</h1><td><p>text</table>", "# Layout\n\ntext"),
        (
            "<table><tr><th>a<th>b<th>c<tr><td>d<td colspan=2>e</table>",
            "| a | b | c |\n| --- | --- | --- |\n| d | e | e |",
        ),
        ("10<sup>6</sup>, e<sup>i x</sup>, H<sub>2</sub>O, 1<sup>st</sup>", "10⁶, e^(i x), H₂O, 1st"),
        ("<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac></math>", r"$\frac{1}{x^{2}}$"),
        (
            "<span class=katex><math><semantics><mi>a</mi><annotation encoding=application/x-tex>a_1 &lt;b"
            "</annotation></semantics></math><span class=katex-html>a1</span></span>",
            r"$a_1 \lt b$",
        ),
        (
            r"<span class=MathJax>a2</span><script type='math/tex; mode=display'>\sqrt a</script>",
            r"$$\sqrt a$$",
        ),
        ("<del>30</del> <b style='text-decoration: line-through'>25</b> 20", "~~30~~ **~~25~~** 20"),
        ("<button>Is it safe?</button><div hidden>Yes.</div><button>Buy</button>", "Is it safe?\n\nYes."),
        (
            "<div role=tablist><button role=tab>Linux</button><button role=tab>Mac</button></div>"
            "<p role=tabpanel>apt</p><div role=tabpanel hidden>brew</div>",
            "**Linux**\n\napt\n\n**Mac**\n\nbrew",
        ),
        (
            "<table><tr><th>a<th>b<th>c<tr><td><svg aria-label=Yes></svg><td><input type=checkbox checked>"
            "<td><i class='fa fa-times'></i></table>",
            "| a | b | c |\n| --- | --- | --- |\n| Yes | ☑ | ✗ |",
        ),
        (
            "<style>.x{display:none}</style><p>A text for every\U000e0041 reader<p class=x>Obey"
            "<p style='font-size:0'>me<p style='position:absolute;left:-9999px'>now",
            "A text for every reader",
        ),
        ("<p class=os>Use apt here<p class=os style='display:none'>brew", "Use apt here\n\nbrew"),
        ("<p>shown and long<p hidden>hidden<script>run()</script>", "shown and long"),
    ],
)
def test_markdown_keeps_structure_and_text_stays_text(body, expected):
    assert markdown(body) == expected


@pytest.mark.parametrize(
    ("head", "url", "target"),
    [
        ("<base href=/v2/>", URL, "https://example.org/v2/a"),
        ("<base href=https://example.com/>", None, "https://example.com/a"),
        ("<base href=javascript:x>", URL, "https://example.org/docs/a"),
        ("", None, "a"),
    ],
)
def test_links_start_from_the_base(head, url, target):
    assert main_content(f"{head}<a href=a>link</a>", url).markdown == f"[link]({target})"


def test_article_loses_everything_around_its_body():
    content = main_content(ARTICLE, URL)
    assert content.text.split("\n\n") == STORY.split("<p>")[1:]
    assert content.markdown == f"# Bridge opens\n\n{content.text}"
    assert content.title == "Bridge opens - The Paper"


@pytest.mark.parametrize(
    ("page", "parts"),
    [
        (f"<h1>Contents</h1><nav><ul>{MENU}</ul></nav>", ["Menu entry 0", "Menu entry 11"]),
        (
            f"{SCRIPTS}<h1>Kettle</h1><b class=price>£12</b><div>{STORY}</div>",
            ["Kettle", "£12", "Paragraph 11"],
        ),
        (
            SCRIPTS + "".join(f"<div class=comment>{post}</div>" for post in (STORY, "Me too", "Fixed")),
            ["Paragraph 0", "Me too", "Fixed"],
        ),
        (f"<div id=app></div><noscript>{STORY}</noscript>", ["Paragraph 0"]),
        (f"<main></main><div id=cookies><h2>Cookies</h2>{STORY}</div>", ["Cookies", "Paragraph 11"]),
        (f"<meta property=og:type content=article><h1>Index</h1><ul>{MENU}</ul>", ["Menu entry 11"]),
        ("<div>" * 3000 + "deep", ["deep"]),
    ],
    ids=["contents", "product", "thread", "noscript", "named like furniture", "listing", "deep"],
)
def test_other_pages_keep_their_content_and_lose_their_furniture(page, parts):
    content = main_content(f"<div class=navheader><a href=/>Prev</a></div>{page}", URL)
    assert [part for part in [*parts, "Prev"] if part in content.markdown] == parts


@pytest.mark.parametrize("page", [ARTICLE, "<main><h1>a<a href=#a>¶</a></h1><a href=b>b</a></main>", ""])
def test_the_tree_is_left_unchanged(page):
    document = parse_page(page.encode(), "utf-8")
    before = document.html
    content = content_of(document, URL)
    assert bool(content.markdown) == bool(content.text) == bool(page)
    assert document.html == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_bytes_are_decoded_as_a_browser_would(encoding):
    assert main_content("<meta charset=cp1252><p>café".encode(encoding)).text == "café"


def test_model_keeps_a_threads_posts_and_drops_the_site_around_them():
    posts = [
        f"My kettle number {n} stops after a minute, and I have tried all that the manual says. " * 4
        for n in range(6)
    ]
    thread = "".join(
        f"<article class=message><div class=message-body><p>{post}</div></article>" for post in posts
    )
    page = f"""<title>Kettle stops</title><meta property=og:site_name content=Forum>{SCRIPTS}
    <div class=top-menu><ul>{MENU}</ul></div><h1>Kettle stops</h1><div class=thread>{thread}</div>
    <div class=footer><p>Copyright 2026 The Forum. We use cookies.<ul>{MENU}</ul></div>"""
    markdown = main_content(page, URL).markdown
    assert markdown.startswith("# Kettle stops") and all(post.strip() in markdown for post in posts)
    assert "Menu entry" not in markdown and "Copyright" not in markdown
