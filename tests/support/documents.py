"""Small PDF and DOCX files."""

import io
import zipfile

from PIL import Image

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def pdf(browser, markup):
    with browser.new_context() as context:
        tab = context.new_page()
        tab.set_content(markup)
        return tab.pdf()


def scan():
    Image.new("RGB", (60, 80), "grey").save(file := io.BytesIO(), "PDF")
    return file.getvalue()


def docx(heading, text, author):
    style = '<w:pPr><w:pStyle w:val="Heading1"/></w:pPr>'
    body = "".join(
        f"<w:p>{form}<w:r><w:t>{words}</w:t></w:r></w:p>" for form, words in ((style, heading), ("", text))
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as package:
        package.writestr(
            "word/document.xml", f'<w:document xmlns:w="{WORD}"><w:body>{body}</w:body></w:document>'
        )
        package.writestr("docProps/core.xml", f"<core><dc:creator>{author}</dc:creator></core>")
    return file.getvalue()
