"""Render HTML mail and Jira wiki markup as plain text, for display. Stored text is never changed.

Logs and code often resemble markup, so text is rendered only if its markup is unambiguous. Every pattern has
a bounded match length, which keeps the time linear.
"""

import html
import re
from collections.abc import Iterator

lazy from inscriptis import get_text
lazy from inscriptis.css_profiles import CSS_PROFILES
lazy from inscriptis.model.config import ParserConfig
lazy from inscriptis.model.html_document_state import HtmlDocumentState
lazy from inscriptis.model.tag import CustomHtmlTagHandlerMapping

_TAGS = "html|head|body|meta|style|div|p|span|font|table|ul|ol|h[1-6]|pre|blockquote|a|b|i|u|strong|em|br|img"
_LEADING_TAG = re.compile(rf"\s*+<(?:!doctype html|(?:{_TAGS})(?:\s[^<>]{{0,2000}}+|/)?>)", re.I)
_LEADING_ESCAPED_TAG = re.compile(rf"\s*+&(?:lt|#60);(?:{_TAGS})(?:\s|&gt;|&#62;)", re.I)  # as GLPI stores it
_CLOSING_TAG = re.compile(rf"</(?:{_TAGS})>|<br ?/?>", re.I)
# HTML mail without a leading tag: a <br> adjacent to a word, or two adjacent block elements.
_MAIL_BODY = re.compile(r"(?<=[^\s\"'`(])<br ?/?>|</(?:p|div)><(?:p|div)[ >]", re.I)
# Mail uses tables for layout. Rendering them as tables would pad every row to the widest one.
_TABLE_TAG = re.compile(r"<(/?)(table|tr|td|th)(?=[\s>])", re.I)
# CSS margins and padding are removed: a large value would render as that many blank lines.
_TAG = re.compile(r"<[a-z][^<>]*+>", re.I)
_SPACING = re.compile(r"(?<=[\s;\"'])(?:margin|padding)", re.I)
_DOCUMENT_END = re.compile(r"</(?:body|html)\s*>", re.I)  # the parser drops the text after it
_END_SENTINEL = "\ufdd0"  # a noncharacter
# Noncharacters that delimit a link's text and target in the rendered text.
_LINK_START, _LINK_TARGET, _LINK_END = _LINK_MARKS = ("\ufdd1", "\ufdd2", "\ufdd3")
_LINK = re.compile("\ufdd1([^\ufdd1-\ufdd3]*+)\ufdd2([^\ufdd1-\ufdd3]*+)\ufdd3")
_MAX_TAGS = 100_000

_BLOCK = re.compile(r"\{(code|noformat|html)(?::[^{}\n,]{0,200})?\}")
_WIKI_MARKER = re.compile(
    r"^h[1-6]\. \S|^bq\. |^\|\|[^|\n]{1,200}\|\||\{(?:quote|panel|color)[:}]|\[~[\w:.@-]{1,200}\]"
    r"|\[[^\[\]|\n]{1,300}\|(?:https?|mailto):|![^!|\n]{1,200}\|(?:thumbnail|width=)",
    re.M,
)
# *bold*, _italic_ and {{monospace}} have no rule: globs, names and templates use the same delimiters.
_WIKI_RULES = [
    (re.compile(pattern, re.M), replacement)
    for pattern, replacement in [
        (r"^ {0,8}(?:h[1-6]\. ?|bq\. )", ""),
        (r"\{(?:quote|panel|color)(?::[^{}\n,]{0,200})?\}", ""),
        (r"\[([^\[\]|\n]{1,300})\|\1(?:\|smart-link)?\]", r"\1"),
        (r"\[([^\[\]|\n]{1,300})\|((?:https?|mailto):[^\[\]|\s]{1,2000})(?:\|[\w -]{1,50})?\]", r"\1 (\2)"),
        (r"\[(?:\^|(?=https?://))([^\[\]\n]{1,2000})\]", r"\1"),
        (r"\[~(?:accountid:)?([\w:.@-]{1,200})\]", r"@\1"),
        (r"(?<!\S)!([^!|\n]{1,200}\.(?i:png|jpe?g|gif))(?:\|[^!\n]{0,300})?!", r"[\1]"),
        (r"^ {0,8}\*{1,6} (?![\d*][\d*/,-]{0,100} [\d*])", "• "),  # not a crontab line
    ]
]
_TABLE_ROW = re.compile(r"^\|.*\|[ \r]*+$", re.M)  # without the last bar, it may continue a shell pipeline


def render_markup(text: str) -> str:
    """Render the HTML or Jira wiki markup in `text`. Text without unambiguous markup is unchanged."""
    if is_html(text):
        return _render_html(html.unescape(text) if _LEADING_ESCAPED_TAG.match(text) else text)
    if _is_wiki(text):
        renderers = {"wiki": _render_wiki, "html": _render_html}
        rendered = (renderers.get(kind, str)(part).strip("\r\n") for kind, part in _split_blocks(text))
        return "\n".join(part for part in rendered if part.strip())
    return text


def is_html(text: str) -> bool:
    """Return whether `text` as a whole is HTML, as opposed to plain or wiki text that mentions tags."""
    if _LEADING_ESCAPED_TAG.match(text) or (_LEADING_TAG.match(text) and _CLOSING_TAG.search(text)):
        return True
    return "```" not in text and len(_MAIL_BODY.findall(text)) > text.count("\n") // 2 and not _is_wiki(text)


def _is_wiki(text: str) -> bool:
    return bool(_WIKI_MARKER.search(text)) or any(kind != "wiki" for kind, _ in _split_blocks(text))


def _split_blocks(text: str) -> Iterator[tuple[str, str]]:
    """Split `text` into (kind, content) pairs, where kind is wiki, code, noformat or html."""
    position, opening_tag = 0, None
    for tag in _BLOCK.finditer(text):
        if opening_tag is None:
            opening_tag = tag
        elif tag[1] == opening_tag[1]:
            yield "wiki", text[position : opening_tag.start()]
            yield opening_tag[1], text[opening_tag.end() : tag.start()]
            position, opening_tag = tag.end(), None
    yield "wiki", text[position:]


def _render_wiki(text: str) -> str:
    for pattern, replacement in _WIKI_RULES:
        text = pattern.sub(replacement, text)
    return _TABLE_ROW.sub(lambda row: " | ".join(filter(None, map(str.strip, row[0].split("|")))), text)


def _render_html(text: str) -> str:
    if text.count("<") > _MAX_TAGS:
        return text
    document = _TABLE_TAG.sub(
        lambda tag: f" <{tag[1]}{'span' if tag[2].lower() in ('td', 'th') else 'div'}", text
    )
    document = _TAG.sub(lambda tag: _SPACING.sub("", tag[0]), _DOCUMENT_END.sub("", document))
    try:
        handlers = CustomHtmlTagHandlerMapping({"a": _start_link}, {"a": _end_link})
        config = ParserConfig(css=CSS_PROFILES["strict"], custom_html_tag_handler_mapping=handlers)
        rendered = get_text(document + _END_SENTINEL, config)
    except RecursionError, ValueError:
        return text
    rendered, sentinel, _ = rendered.rpartition(_END_SENTINEL)
    if not sentinel:  # the parser stops silently at very deep nesting or an unclosed comment
        return text
    rendered = _LINK.sub(_format_link, rendered).translate(dict.fromkeys(map(ord, _LINK_MARKS)))
    lines = "\n".join(line.rstrip() for line in rendered.replace("\xa0", " ").splitlines())
    return re.sub(r"\n{3,}", "\n\n", lines).strip("\n") or text


def _start_link(state: HtmlDocumentState, attributes: dict[str, str]) -> None:
    target = attributes.get("href", "").strip()
    state.link_target = "" if target.startswith("#") else target
    if state.link_target:
        state.tags[-1].write(_LINK_START)


def _end_link(state: HtmlDocumentState) -> None:
    if state.link_target:
        state.tags[-1].write(f"{_LINK_TARGET}{state.link_target}{_LINK_END}")


def _format_link(link: re.Match[str]) -> str:
    """Return "text (target)", or only the text if it already spells the target."""
    text, target = link[1], link[2]
    bare_target = re.sub(r"^(?:https?://|mailto:|tel:)", "", target).rstrip("/")
    if text.strip().rstrip("/") in (target.rstrip("/"), bare_target):
        return text
    return f"{text} ({target})" if text.strip() else target
