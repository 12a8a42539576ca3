from flowstone.content.parse import parse_markup


def test_a_very_deep_page_keeps_the_text_of_its_fields_and_attributes():
    document = parse_markup('<p title="a</b>c"><textarea>d</b>e</textarea>' + "<div>" * 600 + "<a>f</a>")
    assert (document.select_one("p").attr("title"), document.select_one("textarea").text) == (
        "a</b>c",
        "d</b>e",
    )
