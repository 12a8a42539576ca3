"""Builds small sites with real generators. Each recipe fills a folder, and says what a reader finds there."""

import json
import re
import shutil
import subprocess
import sys
from typing import NamedTuple

TREES = ["alder", "birch", "cedar", "hazel", "larch", "maple"]
HEAD = (
    '<!DOCTYPE html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
)


class Built(NamedTuple):
    root: str  # within the recipe's folder
    pages: list[str]  # the first is the seed
    more_seeds: tuple[str, ...] = ()
    php: bool = False


def run(folder, *command):
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def npm(folder, *packages):
    write(folder, {"package.json": "{}"})
    run(folder, "npm", "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts", *packages)


def pip(folder, *packages):
    run(folder, sys.executable, "-m", "venv", "venv")
    run(folder, "venv/bin/pip", "install", "--quiet", "--disable-pip-version-check", *packages)


def vendor(folder, target, *files):
    (folder / target).mkdir(parents=True, exist_ok=True)
    for name in files:
        source = folder / "node_modules" / name
        copy = folder / target / source.name
        shutil.copytree(source, copy) if source.is_dir() else shutil.copy(source, copy)


def article(tree):
    parts = [
        f"## {part} of {tree}\n\nThe {tree}{part.lower()} is told here.\n"
        for part in ("Bark", "Leaf", "Seed")
    ]
    return "\n".join([f"# {tree.title()}\n\nAll about {tree}wood.\n", *parts])


def bootstrap(folder):
    npm(folder, "bootstrap@5", "aos@2", "swiper@11", "jquery@3", "datatables.net@2")
    sheets = ["bootstrap/dist/css/bootstrap.min.css", "aos/dist/aos.css", "swiper/swiper-bundle.min.css"]
    scripts = ["bootstrap/dist/js/bootstrap.bundle.min.js", "aos/dist/aos.js", "swiper/swiper-bundle.min.js"]
    scripts += ["jquery/dist/jquery.min.js", "datatables.net/js/dataTables.min.js"]
    vendor(folder, "site", *sheets, *scripts)

    def each(pattern):
        return "".join(
            pattern.format(tree=tree, active=" active" * (tree == TREES[0]), n=n)
            for n, tree in enumerate(TREES)
        )

    def button(kind, target, text, look="btn btn-dark"):
        return f'<button class="{look}" data-bs-toggle="{kind}" data-bs-target="#{target}">{text}</button>'

    arrows = "".join(
        f'<button class="carousel-control-{way}" data-bs-target="#show" data-bs-slide="{way}">'
        f'<span class="carousel-control-{way}-icon"></span></button>'
        for way in ("prev", "next")
    )
    rows = "".join(f"<tr><td>{tree}lot{n}<td>{n}" for tree in TREES for n in range(6))
    pages = {
        "index": each('<section data-aos="fade-up" style="height:90vh"><h2>{tree}</h2>{tree}grove</section>'),
        "carousel": '<div id="show" class="carousel slide text-bg-success"><div class="carousel-inner">'
        + each('<div class="carousel-item p-5 text-center{active}">{tree}slide</div>')
        + f"</div>{arrows}</div>",
        "swiper": '<div class="swiper"><div class="swiper-wrapper">'
        + each('<div class="swiper-slide p-5 text-bg-info">{tree}card</div>')
        + '</div></div><script>onload = () => new Swiper(".swiper")</script>',
        "table": f'<table id="stock" class="table"><thead><tr><th>Lot<th>Age<tbody>{rows}</table>'
        '<script>onload = () => new DataTable("#stock")</script>',
        "dialog": button("modal", "terms", "Terms")
        + '<div class="modal fade" id="terms"><div class="modal-dialog"><div class="modal-content p-4">'
        'Saplings travel barerooted.<button class="btn-close" data-bs-dismiss="modal"></button></div>'
        "</div></div>",
        "tabs": '<div class="nav nav-tabs">'
        + each(button("tab", "{tree}", "{tree}", "nav-link{active}"))
        + '</div><div class="tab-content">'
        + each('<div class="tab-pane fade show{active}" id="{tree}">{tree}pane</div>')
        + "</div>",
        "questions": '<div class="accordion" id="all">'
        + each(
            '<div class="accordion-item">'
            + button("collapse", "q{n}", "Why {tree}?", "accordion-button collapsed")
            + '<div id="q{n}" class="accordion-collapse collapse" data-bs-parent="#all">'
            '<div class="accordion-body">{tree}answer</div></div></div>'
        )
        + "</div>",
    }
    links = "".join(f'<a class="nav-link" href="{name}.html">{name}</a>' for name in list(pages)[1:])
    pages |= {tree: f"<p>We grow {tree}wood.</p>" for tree in TREES}
    menu = each('<a class="dropdown-item" href="{tree}.html">{tree}menu</a>')
    nav = (
        '<nav class="navbar navbar-expand-md bg-body-tertiary px-2">'
        '<a class="navbar-brand" href="./">Nursery</a>'
        + button("collapse", "links", '<span class="navbar-toggler-icon"></span>', "navbar-toggler")
        + f'<div class="collapse navbar-collapse" id="links">'
        f'<div class="navbar-nav">{links}<div class="dropdown">'
        f'<a class="nav-link dropdown-toggle" href="#" data-bs-toggle="dropdown">Trees</a>'
        f'<div class="dropdown-menu">{menu}</div></div></div></div></nav>'
    )
    top = HEAD + "".join(f'<link rel="stylesheet" href="{name.rpartition("/")[2]}">' for name in sheets)
    end = "".join(f'<script src="{name.rpartition("/")[2]}"></script>' for name in scripts)
    for name, body in pages.items():
        main = f'<main class="container"><h1>The nursery: {name}</h1>{body}</main>'
        write(
            folder,
            {f"site/{name}.html": f"{top}<title>{name}</title>{nav}{main}{end}<script>AOS.init()</script>"},
        )
    return Built("site", ["/", *(f"/{name}.html" for name in list(pages)[1:])])


def docsify(folder):
    npm(folder, "docsify@4")
    vendor(folder, "site", "docsify/lib/docsify.min.js", "docsify/lib/plugins/search.min.js")
    theme = (folder / "node_modules/docsify/lib/themes/vue.css").read_text()
    settings = json.dumps({"name": "Woodland", "loadSidebar": True, "subMaxLevel": 2, "noEmoji": True})
    files = {
        "theme.css": re.sub(r"@import[^;]*\);|@import url\([^)]*\);", "", theme),
        "index.html": f'{HEAD}<title>Woodland</title><link rel="stylesheet" href="theme.css">'
        f'<div id="app"></div>'
        f'<script>$docsify = {settings}</script><script src="docsify.min.js"></script>'
        '<script src="search.min.js"></script>',
        "README.md": "# Woodland\n\n"
        "Begin at [the alder](alder.md), or at [its seed](alder.md?id=seed-of-alder).\n",
        "_sidebar.md": "".join(f"- [{tree}]({tree}.md)\n" for tree in TREES),
    }
    write(folder / "site", files | {f"{tree}.md": article(tree) for tree in TREES})
    return Built("site", ["/", *(f"/#/{tree}" for tree in TREES)])


def apis_and_slides(folder):
    npm(folder, "swagger-ui-dist@5", "redoc@2", "reveal.js@5")
    vendor(
        folder,
        "site",
        "swagger-ui-dist/swagger-ui.css",
        "swagger-ui-dist/swagger-ui-bundle.js",
        "reveal.js/dist",
    )
    redoc = (folder / "node_modules/redoc/bundles/redoc.standalone.js").read_text()
    paths = {
        f"/{tree}": {
            method: {
                "tags": [tree],
                "summary": f"{method} one {tree}",
                "description": f"See {tree}{method}notes.",
                "parameters": [{"name": f"{tree}age", "in": "query", "schema": {"type": "integer"}}],
                "responses": {"200": {"description": f"{tree}found"}},
            }
            for method in ("get", "put")
        }
        for tree in TREES[:3]
    }
    slides = "".join(
        f'<section><h2>{t}</h2>{t}slide<p class="fragment">{t}aside</p></section>' for t in TREES
    )
    files = {
        "api.json": json.dumps(
            {"openapi": "3.0.3", "info": {"title": "Trees", "version": "1"}, "paths": paths}
        ),
        "redoc.js": re.sub(r"https://cdn\.redoc\.ly/[\w/.-]+", "data:,", redoc),
        "swagger.html": f'{HEAD}<title>Swagger UI</title><link rel="stylesheet" href="swagger-ui.css">'
        f'<div id="api">'
        '</div><script src="swagger-ui-bundle.js"></script><script>SwaggerUIBundle({url: "api.json", '
        'dom_id: "#api", deepLinking: true, validatorUrl: null})</script>',
        "redoc.html": f'{HEAD}<title>Redoc</title><redoc spec-url="api.json"></redoc>'
        f'<script src="redoc.js"></script>',
        "slides.html": f'{HEAD}<title>Slides</title><link rel="stylesheet" href="dist/reveal.css">'
        f'<link rel="stylesheet" href="dist/theme/white.css"><div class="reveal">'
        f'<div class="slides">{slides}</div>'
        '</div><script src="dist/reveal.js"></script><script>Reveal.initialize({hash: true})</script>',
    }
    write(folder / "site", files)
    return Built("site", ["/swagger.html", "/redoc.html", "/slides.html"], ("/redoc.html", "/slides.html"))


def vitepress(folder):
    npm(folder, "vitepress@1")
    items = [{"text": tree, "link": f"/{tree}"} for tree in TREES]
    theme = {
        "nav": [{"text": "Install", "link": "/install"}, {"text": "Trees", "items": items[:2]}],
        "sidebar": [
            {"text": "Early", "items": items[:3]},
            {"text": "Late", "collapsed": True, "items": items[3:]},
        ],
        "search": {"provider": "local"},
    }
    groups = "".join(f"```sh [{tree}]\nplant {tree}seed\n```\n" for tree in TREES[:3])
    files = {
        ".vitepress/config.mjs": "export default "
        + json.dumps({"title": "Copse", "outDir": "../site", "themeConfig": theme}),
        "index.md": "---\nlayout: home\n"
        "hero: {name: Copse, text: Plant trees, actions: [{text: Go, link: /alder}]}\n---\n",
        "install.md": f"# Install\n\n::: code-group\n{groups}:::\n\n::: details Staking\n"
        f"Use softties.\n:::\n",
    }
    write(folder / "docs", files | {f"{tree}.md": article(tree) for tree in TREES})
    run(folder, "npx", "vitepress", "build", "docs")
    return Built("site", ["/", "/install.html", *(f"/{tree}.html" for tree in TREES)])


def mkdocs(folder):
    pip(folder, "mkdocs-material")
    npm(folder, "katex", "mermaid@10")
    katex = ["katex/dist/katex.min.js", "katex/dist/contrib/auto-render.min.js"]
    vendor(
        folder, "docs", *katex, "katex/dist/katex.min.css", "katex/dist/fonts", "mermaid/dist/mermaid.min.js"
    )
    schemes = [
        {
            "media": f"(prefers-color-scheme: {media})",
            "scheme": scheme,
            "toggle": {"icon": "material/lamp", "name": media},
        }
        for media, scheme in (("light", "default"), ("dark", "slate"))
    ]
    settings = {
        "site_name": "Arboretum",
        "theme": {
            "name": "material",
            "font": False,
            "palette": schemes,
            "features": ["content.code.annotate"],
        },
        "extra_css": ["katex.min.css"],
        "extra_javascript": ["mermaid.min.js", "katex.min.js", "auto-render.min.js", "formulas.js"],
        "markdown_extensions": [
            "admonition",
            "pymdownx.details",
            {"pymdownx.arithmatex": {"generic": True}},
            {"pymdownx.tabbed": {"alternate_style": True}},
            {"pymdownx.superfences": {"custom_fences": [{"name": "mermaid", "class": "mermaid"}]}},
        ],
    }
    tabs = "".join(f'=== "{tree}"\n    Sow {tree}seed.\n' for tree in TREES[:3])
    files = {
        "index.md": "# Arboretum\n\nA collection of trees.\n",
        "formulas.js": "document$.subscribe(() => renderMathInElement(document.body))",
        "sowing.md": f'# Sowing\n\n{tabs}\n??? note "Frost"\n    Wait for thawtime.\n\n'
        "```python\nsow()  # (1)!\n```\n\n1. Only in springtime.\n",
        "volume.md": "# Volume\n\nA trunk holds $\\frac{\\pi r^2 h}{3}$ of timber.\n",
        "year.md": "# Year\n\n```mermaid\ngraph LR\n Budding --> Falling\n```\n",
    }
    write(folder, {"mkdocs.yml": json.dumps(settings)})
    write(folder / "docs", files | {f"trees/{tree}.md": article(tree) for tree in TREES})
    run(folder, "venv/bin/mkdocs", "--quiet", "build")
    return Built("site", ["/", "/sowing/", "/volume/", "/year/", *(f"/trees/{tree}/" for tree in TREES)])


def dokuwiki(folder):
    """Debian's package, unpacked into the folder and pointed at it."""
    libraries = "libjs-jquery libjs-jquery-cookie libjs-jquery-ui libphp-simplepie php-geshi php-phpseclib"
    run(folder, "apt-get", "-qq", "download", "dokuwiki", "php-random-compat", *libraries.split())
    root = folder / "root"
    for package in sorted(folder.glob("*.deb")):
        run(folder, "dpkg", "--extract", package, root)
    for path in list(root.rglob("*")):
        if path.is_symlink() and (target := path.readlink()).is_absolute():
            path.unlink()
            path.symlink_to(f"{root}{target}")
        elif path.suffix == ".php" and not path.is_symlink():
            own = rb"""(?<=['"])(?=/(?:etc/dokuwiki|var/lib/dokuwiki|usr/share/(?:php|dokuwiki)))"""
            path.write_bytes(re.sub(own, bytes(root), path.read_bytes()))
    data = folder / "data"
    for name in "attic cache index locks log media media_attic media_meta meta tmp".split():  # noqa: SIM905
        (data / name).mkdir(parents=True)
    settings = {"title": "Forest wiki", "updatecheck": 0, "dnslookups": 0, "useacl": 0, "savedir": str(data)}
    write(
        root,
        {"etc/dokuwiki/local.php": "<?php " + "".join(f"$conf[{k!r}] = {v!r};" for k, v in settings.items())},
    )
    pages = {
        f"{t}.txt": re.sub(r"(?m)^(#+) (.*)", r"===== \2 =====", article(t)) + "((A note.))" for t in TREES
    }
    write(
        data / "pages",
        pages | {"start.txt": "====== Forest ======\n" + "".join(f"  * [[{t}]]\n" for t in TREES)},
    )
    paths = [
        f"/doku.php?id={name}" for name in ("start", *TREES, "start&do=index")
    ]  # the last is its sitemap
    return Built("root/usr/share/dokuwiki", paths, php=True)


def docusaurus(folder):
    npm(folder, "@docusaurus/core@3", "@docusaurus/preset-classic@3", "react@19", "react-dom@19")
    menu = {
        "type": "dropdown",
        "label": "Trees",
        "items": [{"to": f"/early/{t}", "label": t} for t in TREES[:2]],
    }
    settings = {
        "title": "Spinney",
        "url": "http://127.0.0.1",
        "baseUrl": "/",
        "trailingSlash": True,
        "presets": [["classic", {"docs": {"routeBasePath": "/"}, "blog": False, "sitemap": False}]],
        "themeConfig": {
            "navbar": {"title": "Spinney", "items": [menu]},
            "colorMode": {"respectPrefersColorScheme": True},
        },
    }
    tabs = "".join(f'<TabItem value="{tree}">Prune {tree}twigs.</TabItem>' for tree in TREES[:3])
    files = {
        "docusaurus.config.js": f"module.exports = {json.dumps(settings)}",
        "docs/index.mdx": "import Tabs from '@theme/Tabs';\nimport TabItem from '@theme/TabItem';\n\n"
        "# Pruning\n\n"
        f"<Tabs>{tabs}</Tabs>\n\n<details><summary>Tools</summary>Bring sharploppers.</details>\n",
    }
    places = {tree: f"{'early' if tree in TREES[:3] else 'late'}/{tree}" for tree in TREES}
    write(folder, files | {f"docs/{place}.md": article(tree) for tree, place in places.items()})
    run(folder, "npx", "docusaurus", "build")
    return Built("build", ["/", *(f"/{place}/" for place in places.values())])


def sphinx(folder):
    pip(folder, "sphinx", "pydata-sphinx-theme", "sphinx-tabs", "sphinx-togglebutton", "myst-parser")
    settings = {
        "project": "Orchard",
        "html_theme": "pydata_sphinx_theme",
        "extensions": ["myst_parser", "sphinx_tabs.tabs", "sphinx_togglebutton"],
        "html_copy_source": False,
        "html_use_index": False,
    }
    tabs = "".join(f"   .. tab:: {tree}\n\n      Graft {tree}scions.\n\n" for tree in TREES[:3])
    files = {
        "conf.py": "".join(f"{name} = {value!r}\n" for name, value in settings.items()),
        "index.rst": "Orchard\n=======\n\n.. toctree::\n\n   grafting\n"
        + "".join(f"   {tree}\n" for tree in TREES),
        "grafting.rst": f"Grafting\n========\n\n.. tabs::\n\n{tabs}.. note::\n   :class: dropdown\n\n"
        f"   Seal with beeswax.\n",
    }
    write(folder / "docs", files | {f"{tree}.md": article(tree) for tree in TREES})
    run(folder, "venv/bin/sphinx-build", "--quiet", "docs", "site")
    return Built("site", ["/", "/grafting.html", *(f"/{tree}.html" for tree in TREES)])


RECIPES = {
    "Bootstrap, AOS, Swiper, DataTables": bootstrap,
    "Docsify": docsify,
    "Swagger UI, Redoc, reveal.js": apis_and_slides,
    "VitePress": vitepress,
    "MkDocs Material": mkdocs,
    "DokuWiki": dokuwiki,
    "Docusaurus": docusaurus,
    "Sphinx, PyData theme": sphinx,
}
