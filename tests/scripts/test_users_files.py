"""A command deletes and replaces only what it wrote, and never one of its inputs."""

from pathlib import Path

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
RELEASED_PAGE = (
    '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" '
    'content="default-src &#x27;none&#x27;; img-src data:; style-src &#x27;unsafe-inline&#x27;"><meta name="viewport" '
    'content="width=device-width, initial-scale=1"><title>run · latent-actions</title><style>'
)


def test_a_report_replaces_a_report_and_another_page_only_by_force(command):
    page, line = Path("index.html"), f"report {STORED / 'image-model'} --out index.html"
    mine = "<title>My notes · latent-actions</title>"
    page.write_text(mine, encoding="utf-8")
    assert "--force" in command(line, 1).err
    assert page.read_text(encoding="utf-8") == mine
    command(f"{line} --force")
    written = page.read_bytes()
    command(line)
    page.write_text(RELEASED_PAGE, encoding="utf-8")
    command(line)
    assert page.read_bytes() == written
