"""A page as one file that needs no other."""

from pathlib import Path

from latent_actions.agents.reports.markup import Html, tag
from latent_actions.storage.files import replacing

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
"""Whatever the page may hold, the browser runs no script and fetches nothing."""


def write_document(path: Path, title: str, body: Html) -> None:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{title} · latent-actions"),
        tag("style", Html(Path(__file__).with_name("style.css").read_text(encoding="utf-8"))),
    )
    page = tag("html", head, tag("body", tag("main", tag("h1", title), body)), lang="en")
    with replacing(path) as file:
        file.write(f"<!doctype html>\n{page}\n".encode(errors="replace"))  # A file name need not be valid text.
