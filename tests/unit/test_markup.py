import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ticketsearch.text.markup import render_markup


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('<div dir="ltr"><p>The <b>R&amp;D</b> share is&nbsp;gone.</p></div>', "The R&D share is gone."),
        ("<html><head><style>p {color: red}</style></head><body><p>Szia!</p></body></html>\n", "Szia!"),
        ("<p>one</p><script>alert(1)</script><p>two</p>", "one\n\ntwo"),
        ("Hello,<br>the printer is <span>off</span>line.", "Hello,\nthe printer is offline."),
        ("&#60;p&#62;Nem indul a gép.&#60;/p&#62;", "Nem indul a gép."),
        ("<table><tr><td>Host</td><td>pc-12</td></tr><tr><td>OS</td></tr></table>", "Host pc-12\nOS"),
        ('<p>See <a href="https://example.com/a">this</a></p>', "See this (https://example.com/a)"),
        (
            '<p><a href="https://example.com/">example.com</a> or <a href="#top">up</a></p>',
            "example.com or up",
        ),
        ('<p>Ask <a href="mailto:it@example.com"><b>it@example.com</b></a>.</p>', "Ask it@example.com."),
        ('<p>a</p><p style="margin-top: 999999999999em">b</p>', "a\n\nb"),
        ("h2. Steps\n* open *Settings*\n* run {{ipconfig}}", "Steps\n• open *Settings*\n• run {{ipconfig}}"),
        ("Run:\n{code:sh}\nls *a* <b> {{x}}\n{code}\nthen _retry_.", "Run:\nls *a* <b> {{x}}\nthen _retry_."),
        ("{html}<div><p>Old &amp; slow</p></div>{html}", "Old & slow"),
        ("[~anna] see [the page|https://example.com/x]", "@anna see the page (https://example.com/x)"),
        ("{color:red}Urgent{color} !shot.png|thumbnail!", "Urgent [shot.png]"),
        ("||Host||State||\n|pc-1|down|", "Host | State\npc-1 | down"),
    ],
)
def test_markup_is_rendered(text, shown):
    assert render_markup(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "at java.io.File.<init>(File.java:277)\n\tat Main.<clinit>(Main.java)",
        "if a < b and c > d then &amp; stays",
        "From: Anna <anna@example.com>",
        "First {code: 503, message: throttled}, then {code: 500, color: red}",
        "The <br> tag and <div>this</div> show up in the label.",
        "<init> failed\n<b> is a tag",
        "rm *.tmp *.bak; echo {{name}} my_long_name [INFO] a|b",
        '<?xml version="1.0"?>\n<config><a>1</a></config>',
        "```\n<p>one</p><p>two</p>\n```",
        "",
    ],
)
def test_text_that_only_resembles_markup_stays(text):
    assert render_markup(text) == text


def test_very_deep_html_loses_no_words():
    assert "needle" in render_markup("<div>" * 3000 + "needle" + "</div>" * 3000)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["<p>", "</p>", "<br>", "{code}", "{html}", "h1. ", "|", "\n", "\0", "é", "<"]))
)
def test_any_mixture_keeps_its_words(pieces):
    assert "needle" in render_markup("<p>needle</p>" + "".join(pieces))


@pytest.mark.parametrize(
    "command",
    [
        "find /var/log -name *2026* -delete",
        "Get-Process *chrome* | Stop-Process",
        "* * * * * /usr/local/bin/sync",
        "* 2-4 * * 1 /usr/local/bin/backup",
        "Dear {{user.name}},",
        "dig _ldap_ srv",
        "ps aux \\\n| grep cupsd | wc -l",
    ],
)
def test_commands_in_wiki_text_are_unchanged(command):
    assert render_markup(f"h2. Fix\n{command}") == f"Fix\n{command}"
