"""Pages as headless Chromium lays them out. Each is put in a frame of its own, which one script then measures."""

import json
import os
import re
import subprocess
from html import escape, unescape

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)
MEASURE = """
function film(page) {
  const image = page.querySelector(".player img");
  if (!image) return null;
  const [animation] = image.getAnimations(), style = page.defaultView.getComputedStyle(image);
  const at = share => {
    animation.currentTime = share * animation.effect.getTiming().duration;
    return style.objectPosition.replaceAll("calc(0% + 0px)", "0px").replace(/\\b0%/g, "0px");
  };
  const start = at(0), end = at(0.999);
  page.querySelector(".player input").click();
  return {start, end, paused: style.animationPlayState};
}

onload = () => {
  const found = [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    page.querySelectorAll("details").forEach(details => details.open = true);
    const foreign = "script, link, [onerror], [src]:not([src^='data:']), [href]:not([href^='#'])";
    return {
      heading: page.querySelector("h1").textContent,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      foreign: [...page.querySelectorAll(foreign)].map(element => element.outerHTML),
      images: page.images.length,
      broken: [...page.images].filter(image => !image.naturalWidth || !image.clientHeight).length,
      "returns scroll": [...page.querySelectorAll(".scroll:has(.returns)")].some(e => e.scrollWidth > e.clientWidth),
      film: film(page),
    };
  });
  document.body.replaceChildren(JSON.stringify(found));
};
"""


def inspect(pages, widths, folder):
    """What `MEASURE` finds in each page at each width."""
    frames = "".join(
        f'<iframe width={w} height=800 srcdoc="{escape(page)}"></iframe>' for page in pages for w in widths
    )
    harness = folder / "harness.html"
    harness.write_text(f"<!doctype html><meta charset=utf-8><script>{MEASURE}</script>{frames}", encoding="utf-8")
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    line = ["chromium", *FLAGS, *as_root, f"--user-data-dir={folder / 'profile'}", "--dump-dom", harness.as_uri()]
    document = subprocess.run(line, capture_output=True, check=True, encoding="utf-8", timeout=120).stdout
    return json.loads(unescape(re.search(r"<body>(.*)</body>", document, re.DOTALL)[1]))
