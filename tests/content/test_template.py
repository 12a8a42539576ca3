import pytest

from flowstone.content.parse import parse_page
from flowstone.content.template import features_of


@pytest.mark.parametrize(
    ("markup", "has_formula"),
    [
        (rb"<p>So \(x^2\) holds", True),
        (rb"<pre><code>echo $$; grep '\('</code></pre><p>and $$x$$", True),
        (rb"<pre><code>echo $$; grep '\('</code></pre><p>Use <code>\[</code>", False),
    ],
)
def test_signs_in_code_are_no_formula(markup, has_formula):
    assert ("!formula" in features_of(parse_page(markup, "utf-8"), markup)) == has_formula
