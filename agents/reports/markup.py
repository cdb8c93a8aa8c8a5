"""HTML in which every string is text, unless it was made here."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

VOID = ("img", "input", "meta")


class Html(str):
    """Markup, which is not escaped again."""


def joined(*children: Any) -> Html:
    """Strings and numbers are escaped, other iterables are flattened, and None and False are left out."""

    def markup(child: Any) -> str:
        if child is None or child is False:
            return ""
        if isinstance(child, Html):
            return child
        return joined(*child) if isinstance(child, Iterable) and not isinstance(child, str) else escape(str(child))

    return Html("".join(map(markup, children)))


def tag(element: str, /, *children: Any, **attributes: Any) -> Html:
    """`element` may end in classes, as in "p.note". In attributes, `aria_label` stands for aria-label."""
    name, *classes = element.split(".")
    attributes["class"] = " ".join(classes) or None
    written = "".join(
        f' {key.replace("_", "-")}="{escape(f"{value:.1f}" if isinstance(value, float) else str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{written}>" + ("" if name in VOID else f"{joined(*children)}</{name}>"))


def note(*children: Any) -> Html:
    return tag("p.note", *children)


def figure(title: Any, *children: Any) -> Html:
    return tag("figure", tag("figcaption", title), *children)


def table(headings: Sequence[Any], rows: Iterable[Any], kind: str = "numbers") -> Html:
    """Each of `rows` is the cells of one. A table too wide for the page scrolls by itself."""
    head = tag("thead", tag("tr", (tag("th", heading, scope="col") for heading in headings)))
    return tag("div.scroll", tag(f"table.{kind}", head, tag("tbody", (tag("tr", cells) for cells in rows))))


def row(heading: Any, cells: Iterable[Any]) -> Html:
    return joined(tag("th", heading, scope="row"), cells)


def shaded(text: str, strength: float) -> Html:
    """A cell that is blue up to a `strength` of 1, and orange down to -1."""
    colour = "47,109,181" if strength >= 0 else "217,119,38"
    return tag("td", text, style=f"background:rgba({colour},{0.5 * min(1.0, abs(strength)):.2f})")


def number(value: float, decimals: int = 2) -> str:
    return f"{round(value, decimals) + 0.0:,.{decimals}f}".replace("-", "−")


def counted(count: int, noun: str) -> str:
    return f"{f'{count:,}' if count else 'no'} {noun}{'s' * (count != 1)}"
