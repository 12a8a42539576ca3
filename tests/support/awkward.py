"""The routes of a site with awkward URLs, encodings, stylesheets, images, sitemaps and traps."""

import base64
import gzip
import hashlib
import io
from urllib.parse import quote

from PIL import Image
from tests.support.site import Reply

SHEET = "h1{color:green}"
LONG = "n" * 300


def png(width):
    Image.new("RGB", (width, width), "red").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def page(name, more=""):
    return f"<!doctype html><title>{name}</title><h1>{name}</h1>{more}"


def styled(name, sheet):
    return page(name, f'<link rel=stylesheet href="{sheet}">')


def moved(target, status=301):
    return Reply(status=status, headers={"Location": target})


def encoded(text, codec, declaration="", header=""):
    return Reply(f"{declaration}<h1>{text}</h1>".encode(codec), media_type=f"text/html{header}")


def sitemap(*locations, root="urlset"):
    return (
        f"<{root}>{''.join(f'<url><loc>{location}</loc></url>' for location in locations)}</{root}>".encode()
    )


# Each is linked as written, and answers with a page that names it.
LOOKALIKES = [
    "q?a=1", "q?a=2", "q?a=+", "q?a=%2B", "q?a=1&b=2", "q?a=1%26b=2", "q?f=../../x", "q?u=http://b.test//c/",
    "Case", "case", "a%23b", "a%2523b", "100%25", "a%3Fb", "a%2Fb", "a/b", "a//b", "a", "c++", "c%20%20",
    "caf%C3%A9", "caf%E9", "cafe%CC%81", "dot.", "semi;v=1", "it's", "%F0%9F%98%80", "a%5Cb", "v1/v1/v1/doc",
    "x:y", f"{LONG}1", f"{LONG}2",
]  # fmt: skip
TEXTS = {
    "meta": ("Größe", "latin-1", "<meta charset=iso-8859-1>"),
    "header": ("Größe €", "cp1252", "", "; charset=iso-8859-1"),
    "stale-meta": ("Größe", "utf-8", "<meta charset=koi8-r>", "; charset=utf-8"),
    "quoted": ("Привет", "koi8-r", "", '; charset="KOI8-R"'),
    "invented": ("Größe", "utf-8", "<meta charset=utf-9>", "; charset=none"),
    "late": ("Привет", "cp1251", f"<head><!--{' ' * 1000}--><meta charset=windows-1251>"),
    "gbk": ("简体中文镕", "gbk", '<meta http-equiv=Content-Type content="text/html; charset=gb2312">'),
    "sjis": ("日本語①", "cp932", "<meta charset=x-sjis>"),
    "utf16": ("日本語", "utf-16"),
    "bom": ("Größe", "utf-8-sig", "", "; charset=iso-8859-1"),
    "undeclared": ("Größe", "utf-8"),
    "undeclared-western": ("Die Größe der Straße, à côté du café", "cp1252"),
    "undeclared-cyrillic": ("Привет, как у вас сегодня дела?", "cp1251"),
    "undeclared-japanese": ("これは日本語で書かれたページです。", "cp932"),
}
DOCTYPES = {
    "none": ("", "BackCompat"),
    "old": ('<!DOCTYPE HTML PUBLIC "-//W3C//DTD HTML 4.01 Transitional//EN">', "BackCompat"),
    "strict": ('<!-- hi --><!DOCTYPE HTML PUBLIC "-//W3C//DTD HTML 4.01//EN">', "CSS1Compat"),
}
IMAGES = {
    "base": '<base href="/i/" target=_top><base href="/no/"><img src=3.png>',
    "commas": '<img srcset="/i/w_3,h_3/a.png, /i/6.png 2x">',
    "inline": f'<img srcset="data:image/png;base64,{base64.b64encode(png(3)).decode()} 1x">',
    "lazy": '<img src="data:," class=lazyload data-src=/i/3.png>',
    "lazy-set": '<picture><source data-srcset="/i/3.png"><img src=/i/blank.gif></picture>',
    "noscript": "<img class=lazy><noscript><img src=/i/3.png></noscript>",
    "unnamed": "<img src=/i/photo>",
    "mislabelled": "<img src='/i/get.php?id=1&amp;s=2'>",
    "redirected": "<img src=/i/old.png>",
    "spaced": '<img src=" /i/a b+é.png\n">',
    "lost-candidate": '<img src=/i/3.png srcset="/i/gone.png 1x">',
}
SPRITE = '<svg xmlns="http://www.w3.org/2000/svg"><symbol id="s"><rect width="7" height="7"/></symbol></svg>'
MINIFIED = (
    '@import"deep/more.css";#a{background:url(a\\(1\\).png)}#b{background:URL( "b).png" )}'
    '#c{--x:myurl(no.png);content:"url(no.png)";background:image-set("c.png" 1x)}'
)
XHTML = (
    '<?xml version="1.0" encoding="iso-8859-1"?><html xmlns="http://www.w3.org/1999/xhtml"><head>'
    '<title>Café</title><link rel="stylesheet" href="s.css"/></head>'
    '<body><a id="x"/><h1>Café</h1></body></html>'
)


def styles():
    digest = base64.b64encode(hashlib.sha256(MINIFIED.encode()).digest()).decode()
    sheet = f'<link rel=stylesheet href=css/min.css integrity="sha256-{digest}" crossorigin>'
    return {
        "/s.css": SHEET,
        "/view?u=http://b.test/c/../d": styled("view", "s.css"),
        "/long": styled("long", f"{LONG}1.css") + f"<link rel=stylesheet href={LONG}2.css>",
        f"/{LONG}1.css": SHEET,
        f"/{LONG}2.css": "h1{width:9px}",
        "/min": page("min", f"{sheet}<p id=a>a<p id=b>b<p id=c>c"),
        "/css/min.css": MINIFIED,
        "/css/deep/more.css": SHEET,
        **dict.fromkeys(["/css/a(1).png", "/css/b).png", "/css/c.png"], png(3)),
        "/old": moved("/new/dir/page"),
        "/new/dir/page": styled("new", "n.css"),
        "/new/dir/n.css": SHEET,
        "/bare/": moved("/bare", 308),
        "/bare": styled("bare", "s.css"),
        "/folder": moved("/folder/"),
        "/folder/": styled("folder", "f.css"),
        "/folder/f.css": SHEET,
        "/doc.xhtml": Reply(XHTML.encode("latin-1"), media_type="application/xhtml+xml"),
    }


def images(elsewhere):
    return {
        **{f"/img/{name}": page(name, markup) for name, markup in IMAGES.items()},
        **dict.fromkeys(["/i/3.png", "/i/w_3,h_3/a.png", "/i/a%20b+%C3%A9.png"], png(3)),
        "/i/6.png": png(8),
        "/i/photo": Reply(png(3), media_type=""),
        "/i/get.php?id=1&s=2": Reply(png(3), media_type="text/html"),
        "/i/old.png": moved(elsewhere.url("/cdn.png"), 302),
        "/dense": page("dense", '<img src=i/3.png srcset="i/3.png 1x, i/6.png 2x">'),
        "/sprite": page("sprite", '<svg><use href="i/s.svg#s"/><use xlink:href="i/s.svg?v=2#s"/></svg>'),
        **dict.fromkeys(["/i/s.svg", "/i/s.svg?v=2"], SPRITE),
        "/framed": page("framed", "<iframe sandbox src=i/frame></iframe>"),
        "/i/frame": page("inside", "<img src=3.png>"),
        "/holes": page(
            "holes",
            f"<img src={elsewhere.url('/gone.png')}><link rel=stylesheet href=gone.css>"
            "<p style='background:url(gone2.png)'>x<video poster=gone3.png src=gone.mp4></video>",
        ),
    }


def awkward(site, elsewhere):
    big5 = '<meta charset=big5><a href="中文.html?字=文">go</a>'.encode("big5")
    hosts = f"<a href={elsewhere.url('/like/a')}>out</a>"
    return {
        **{f"/like/{path}": page(f"like {number}") for number, path in enumerate(LOOKALIKES)},
        **{f"/text/{name}": encoded(*case) for name, case in TEXTS.items()},
        **{f"/mode/{name}": f"{doctype}<h1>{name}</h1>" for name, (doctype, _) in DOCTYPES.items()},
        **styles(),
        **images(elsewhere),
        "/text/cut": Reply("<meta charset=utf-8><h1>é".encode() + b"\xe2\x80 " + "ü".encode()),
        "/utf8.txt": "Привет",
        "/koi8.txt": Reply("Привет".encode("koi8-r"), media_type="text/plain; charset=koi8-r"),
        "/big5": Reply(big5, media_type="text/html"),
        f"/{quote('中文')}.html?{quote('字', encoding='big5')}={quote('文', encoding='big5')}": page(
            "big5 target"
        ),
        "/caf%C3%A9%20menu.pdf": b"%PDF-1.4 menu",
        "/download": Reply(gzip.compress(b"data", mtime=0), media_type="text/html"),
        "/bad": page(
            "bad", "<a href=http://>x</a><a href='http://[x'>x</a><a href=//:9>x</a><a href=good>go</a>"
        ),
        "/good": page("good"),
        "/away": moved(elsewhere.url("/page")),
        "/loop/a": moved("b"),
        "/loop/b": moved("c"),
        "/loop/c": moved("b"),
        "/self": moved("/self"),
        "/stub": "<meta http-equiv=Refresh content=\"0; URL='landing#part'\">",
        "/landing": page("landing"),
        "/section": page("section", f"<a href='good#é 1'>go</a>{hosts}"),
        "/deep": page("deep", "<font><div>" * 400 + "<a href=below>go</a>"),
        "/below": page("below"),
        "/untitled.html": "<p>No title",
        "/trap/": page("trap", "<a href=down/>down</a>"),
        "/escape?": page("escape", "<a href='escape?r=%2F'>x</a>"),
        "/private?key=1": page("private"),
        "/notes.bak": page("private"),
        "/notes.bak.html": page("allowed"),
    }


def unlinked(site):
    children = [site.url(f"/maps/{name}") for name in ("gone.xml", "a.xml.gz", "b.xml.gz", "c.xml", "bad.gz")]
    robots = (
        f"User-agent: *\n# café\nDisallow: /*?key=\nDisallow: /*.bak$\nSitemap: {site.url('/maps/all')}\n"
    )
    return {
        "/robots.txt": b"\xef\xbb\xbf" + robots.encode("latin-1"),
        "/maps/all": sitemap(*children, root="sitemapindex"),
        "/maps/a.xml.gz": gzip.compress(sitemap(site.url("/listed/1"))),
        "/maps/b.xml.gz": sitemap(site.url("/listed/2?a=1&amp;b=2")),
        "/maps/c.xml": sitemap(f"\n<![CDATA[{site.url('/listed/3')}]]>\n"),
        "/maps/bad.gz": b"\x1f\x8b\x08 damaged",
        **{f"/listed/{name}": page("listed") for name in ("1", "2?a=1&b=2", "3")},
        "*": endless,
    }


def endless(request):
    if request.path.startswith("/trap/"):
        return page("trap", "<a href=down/>down</a>")
    if request.path.startswith("/escape?"):
        return page("escape", f"<a href='escape?r={quote(request.path, safe='')}'>x</a>")
    return Reply("Not found", 404)
