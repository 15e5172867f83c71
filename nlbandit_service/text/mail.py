"""Read a mail as a person would: without its HTML, and with its new part apart from its quote."""

import re

from selectolax.lexbor import LexborHTMLParser

# Text that only mentions a tag, or has "<customer name>", is no HTML. Real HTML closes its tags.
HTML = re.compile(r"(?i)</(html|body|p|div|span|table|blockquote|font)>|<br ?/?>")
QUOTE = re.compile(
    r"""(?mx) ^[ ]*(
        >                                           # a marked line
        | On[ ].{1,200}[ ]wrote:\s*$                # who wrote it
        | -+[ ]?(Original|Forwarded)[ ][Mm]essage
        | From:[ ].*\n[ ]*(Sent|To|Date|Subject):   # a copied header
    )"""
)
QUOTE_MARKS = re.compile(r"(?m)^[> ]*((On .{1,200} wrote:|-+.*-+)\s*$|(From|Sent|To|Cc|Date): .*)?")


def without_html(text: str) -> str:
    if not HTML.search(text):
        return text
    page = LexborHTMLParser(text)
    page.strip_tags(["head", "style", "script"])
    for block in page.css("p, div, br, tr, li, h1, h2, h3, blockquote"):
        block.insert_before("\n> " if block.tag == "blockquote" else "\n")
    for cell in page.css("td, th"):
        cell.insert_before(" ")
    return str(page.text()).strip()


def new_and_whole(text: str) -> tuple[str, str]:
    """What the sender has added above a quote. And that with the quote, without its marks."""
    quote = QUOTE.search(text)
    if not quote:
        return text, text
    new = text[: quote.start()].strip()
    quoted_words = QUOTE_MARKS.sub("", text[quote.start() :]).split()
    whole = " ".join([new, *quoted_words]).strip()
    return new or whole or text, whole or text
