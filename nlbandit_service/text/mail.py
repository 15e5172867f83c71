"""Read a mail as a person would: without its HTML, and with its new part apart from its quote.

Each step takes time in proportion to the text's length, since other calls wait meanwhile.
"""

import re
from itertools import takewhile

from selectolax.lexbor import LexborHTMLParser

# Text that only mentions a tag, or has "<customer name>", is no HTML. Real HTML closes its tags.
HTML = re.compile(r"(?i)</(html|body|p|div|span|table|blockquote|font)>|<br ?/?>")
# Unless it is closed, each of these would swallow all the text after it.
OPENING = re.compile(r"(?i)<(!--|(?:script|style|title|textarea|iframe|template|noscript)\b)")
PIECE = re.compile(r"(?:<?[^<]*){1,2000}")  # the parser's time grows with the square of the depth
UNSEEN = ("head", "style", "script")
HIDING_STYLE = re.compile(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden")
QUOTE_START, QUOTE_END = "\x02", "\x03"

FIELD = re.compile(r"[^\W\d][\w -]{0,20}+\s?[:：]")  # "From:", in any language
ADDRESS = re.compile(r"\w@\w")
DATE = re.compile(r"\d:\d\d|\b20\d\d")
WROTE = re.compile(r"On .{1,200} wrote:")
FORWARDED = re.compile(r"(?i)-++ ?(original|forwarded) message")
ENGLISH_FIELD = re.compile(r"(From|Sent|To|Cc|Date):")


def without_html(text: str) -> str:
    """The words that a reader sees. Each line of a `blockquote` starts with ">"."""
    if not HTML.search(text):
        return text
    if "</" in text and "<pre" not in text:  # there, only tags end a line
        text = " ".join(text.split())
    closed = set(re.findall(r"</(\w+)", text.lower())) | ({"!--"} if "-->" in text else set())
    text = OPENING.sub(lambda tag: tag[0] if tag[1].lower() in closed else f"&lt;{tag[1]}", text)
    lines = []
    depth = 0
    for line in "".join(map(_visible, PIECE.findall(text))).splitlines():
        if line in (QUOTE_START, QUOTE_END):
            depth += 1 if line == QUOTE_START else -1
        else:
            lines.append(f"> {line}" if depth > 0 else line)
    return "\n".join(lines).strip()


def _visible(html: str) -> str:
    page = LexborHTMLParser(html)
    for node in reversed(page.css("*")):  # the innermost first, since each takes its own along
        style = node.attributes.get("style") or ""
        if node.tag in UNSEEN or "hidden" in node.attributes or HIDING_STYLE.search(style):
            node.decompose()
    for block in page.css("p, div, br, hr, tr, li, h1, h2, h3"):
        block.insert_before("\n")
        block.insert_after("\n" * (block.tag != "br"))
    for quote in page.css("blockquote"):
        quote.insert_before(f"\n{QUOTE_START}\n")
        quote.insert_after(f"\n{QUOTE_END}\n")
    for cell in page.css("td, th"):
        cell.insert_before(" ")
    return str(page.text())


def new_and_whole(text: str) -> tuple[str, str]:
    """What the sender has added to a quote. And that with the quote, without its marks."""
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    end = next((row for row in range(len(lines)) if _starts_a_copy(lines, row)), len(lines))
    new: list[str] = []
    for row, line in enumerate(lines[:end]):
        if not line.startswith(">"):
            new.append(line)
        elif new and not lines[row - 1].startswith(">"):
            del new[len(new) - _length_of_attribution(new) :]
    if new == lines:
        return text, text
    quoted = [line.lstrip("> ") for row, line in enumerate(lines) if row >= end or line[0] == ">"]
    whole = " ".join([*new, *filter(_says_something, quoted)])
    return " ".join(new) or whole or text, whole or text


def _starts_a_copy(lines: list[str], row: int) -> bool:
    """Whether an earlier mail starts here, whose lines are not marked."""
    line, *following = lines[row : row + 6]
    if FORWARDED.match(line):
        return True
    if WROTE.fullmatch(line):
        return not (following and following[0].startswith(">"))
    header = list(takewhile(FIELD.match, [line, *following]))
    if line.startswith("From:") and any(each.startswith("Sent:") for each in header):
        return True
    # A header starts with the sender, and goes on with a date. A web form starts with a name.
    if len(header) < 3 or not any(map(DATE.search, header[1:])):
        return False
    is_first_field = row == 0 or not FIELD.match(lines[row - 1])
    has_address_after_date = DATE.search(header[1]) and ADDRESS.search(header[2])
    return bool((is_first_field and ADDRESS.search(line)) or has_address_after_date)


def _length_of_attribution(above_quote: list[str]) -> int:
    """How many of the lines above a quote only say who wrote it, as in "On 3 May, Ann wrote:"."""
    last = above_quote[-1]
    if WROTE.fullmatch(last) or (last.endswith(":") and DATE.search(last)):
        return 1
    last_two = " ".join(above_quote[-2:])
    is_wrapped = last.endswith(":") and ADDRESS.search(last_two) and DATE.search(last_two)
    return 2 if is_wrapped or WROTE.fullmatch(last_two) else 0


def _says_something(quoted: str) -> bool:
    is_field = FIELD.match(quoted) and (ADDRESS.search(quoted) or DATE.search(quoted))
    is_mark = ENGLISH_FIELD.match(quoted) or WROTE.fullmatch(quoted) or FORWARDED.match(quoted)
    return bool(quoted.strip("-_") and not is_field and not is_mark)
