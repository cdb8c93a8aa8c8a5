"""The page's style sheet. It names no font or file that would have to be fetched."""

STYLE = """
:root { --ink: #1d2228; --soft: #5c6570; --rule: #dfe2e5; --wash: #f4f5f6; --accent: #2f6db5; --warning: #a8480b; }
* { box-sizing: border-box; }
body { margin: 0; color: var(--ink); background: #fff; font: 16px/1.5 system-ui, "Helvetica Neue", Arial, sans-serif; }
main { max-width: 66rem; margin: 0 auto; padding: clamp(1.5rem, 5vw, 4rem) clamp(1rem, 4vw, 2.5rem); }
h1, h2, h3, p, li, dd, summary, figcaption { overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 1.05rem; }
h2 { margin: 0 0 .75rem; font-size: 1.2rem; }
h3 { margin: 1.75rem 0 .4rem; font-size: 1rem; }
h2 + h3 { margin-top: 0; }
p { margin: .6rem 0; max-width: 46rem; }
a { color: var(--accent); text-decoration: none; }
a:hover { text-decoration: underline; }
small, .note { color: var(--soft); font-size: .875rem; font-weight: 400; }
code, pre { font: .85rem/1.6 ui-monospace, Menlo, Consolas, monospace; }
pre { margin: .6rem 0; padding: .8rem 1rem; background: var(--wash); white-space: pre-wrap; overflow-wrap: anywhere; }
pre span { display: inline-block; max-width: 100%; }
section { margin-top: 2.25rem; padding-top: 1.5rem; border-top: 1px solid var(--rule); }
nav { display: flex; flex-wrap: wrap; gap: .2rem 1.25rem; margin-top: 1.25rem; font-size: .875rem; }
dl { display: flex; flex-wrap: wrap; gap: .6rem 2.25rem; margin: 1.25rem 0 0; }
dt { color: var(--soft); font-size: .8rem; }
dd { margin: 0; }
details { border-top: 1px solid var(--rule); }
details[open] { padding-bottom: 2.5rem; }
summary { padding: .7rem 0; font-weight: 600; cursor: pointer; }
figure { margin: 0; min-width: 0; }
figcaption { margin-bottom: .3rem; font-size: .875rem; }
.verdict { margin: .75rem 0; max-width: 54rem; font: clamp(1.3rem, 3.4vw, 1.85rem)/1.3 Charter, Georgia, serif; }
.missing { padding-left: .8rem; border-left: 3px solid var(--rule); color: var(--soft); }
.warning { color: var(--warning); }

.scroll { margin: .75rem 0; overflow-x: auto; }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums; }
th, td { padding: .35rem .7rem; text-align: right; white-space: nowrap; }
th:first-child { padding-left: 0; text-align: left; }
thead th { border-bottom: 1px solid var(--soft); color: var(--soft); font-size: .8rem; font-weight: 400; }
tbody th { font-weight: 400; }
tbody tr { border-bottom: 1px solid var(--rule); }
.words th, .words td { min-width: 7rem; text-align: left; vertical-align: top; white-space: normal; }
.words th, .words td, .returns th:first-child { overflow-wrap: anywhere; }
.words thead th { color: var(--ink); font-size: .9rem; font-weight: 600; }
.words code { white-space: nowrap; }
.words tbody th { color: var(--soft); }
.words, .returns { width: 100%; }
.returns th:first-child { width: 27%; min-width: 6rem; white-space: normal; }
.returns :is(th, td):nth-child(2) { width: 55%; min-width: 7rem; padding: 0 1.1rem; }
.returns small { display: block; font-size: .78rem; line-height: 1.3; }
.returns svg { display: block; width: 100%; height: 2rem; overflow: visible; }
.checks { margin: .75rem 0; padding: 0; list-style: none; font-size: .9rem; }
.checks li { display: grid; grid-template-columns: 4.75rem 1fr; padding: .35rem 0; border-top: 1px solid var(--rule); }
.checks p { grid-column: 2; margin: .15rem 0; }

.panels { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(17rem, 100%), 1fr)); gap: 1.25rem 2rem; }
.panels { margin: 1rem 0; }
.panels.large { grid-template-columns: repeat(auto-fill, minmax(min(23rem, 100%), 1fr)); }
.pair { display: flex; flex-wrap: wrap; gap: 1rem 3rem; }
.pair > div { flex: 1 1 auto; min-width: min(22rem, 100%); max-width: 100%; }
.pair h3 { margin-top: 0; }
.pair p { max-width: 25rem; }
.chart { display: block; width: 100%; max-width: 30rem; overflow: visible; }
svg text { fill: var(--soft); font-size: 11px; }
.large .chart text { font-size: 10px; }
.grid { stroke: var(--rule); stroke-width: .7; }
.legend { display: flex; flex-wrap: wrap; gap: .1rem 1.1rem; max-width: none; font-size: .85rem; }
.swatch { display: inline-block; width: .65rem; height: .65rem; margin-right: .4rem; border-radius: 50%; }
img { display: block; width: 100%; outline: 1px solid var(--rule); }
img.pixels { image-rendering: pixelated; }
.examples { display: grid; grid-template-columns: 5.5rem repeat(3, 1fr); gap: .5rem 1.25rem; margin: .6rem 0; }
.examples small, .tiles small { display: block; }
.tiles { display: grid; grid-template-columns: repeat(auto-fill, minmax(6rem, 1fr)); gap: .6rem; margin: 1rem 0; }
.traversal { max-width: 46rem; margin: .75rem 0; }

.player { max-width: 26rem; }
.player img { object-fit: cover; object-position: 0 0; }
.player label { font-size: .875rem; cursor: pointer; }
.timeline { position: relative; margin: .6rem 0 .3rem; }
.timeline svg { display: block; width: 100%; height: 1rem; }
.timeline b { position: absolute; top: -3px; bottom: -3px; width: 2px; background: var(--ink); }
.player img, .timeline b { animation: var(--seconds) steps(var(--frames), jump-none) infinite; }
.player img { animation-name: film; }
.timeline b { animation-name: playhead; }
.player:has(:checked) :is(img, b) { animation-play-state: paused; }
@keyframes film { to { object-position: 0 100%; } }
@keyframes playhead { from { left: 0; } to { left: calc(100% - 2px); } }

@media (max-width: 40rem) {
  th, td { padding-inline: .35rem; }
  .examples { grid-template-columns: 4.5rem 1fr; gap: .35rem .75rem; margin: .9rem 0; }
  .examples img { grid-column: 2; }
  .tiles { grid-template-columns: repeat(auto-fill, minmax(4.5rem, 1fr)); }
  .returns, .returns :is(thead, tbody) { display: block; }
  .returns tr { display: flex; flex-wrap: wrap; }
  .returns thead tr { border-bottom: 1px solid var(--soft); }
  .returns :is(th, td) { flex: 0 0 5.1rem; padding: .35rem 0 0; border: 0; }
  .returns th:first-child, .returns th span { flex: 1 1 0; min-width: 0; }
  .returns tbody th { display: contents; }
  .returns th span { padding-top: .35rem; }
  .returns :is(th, td):nth-child(2), .returns th small { flex: 0 0 100%; order: 1; }
  .returns svg { height: 1.25rem; }
  .checks p { grid-column: 1 / -1; }
}
@media (prefers-reduced-motion: reduce) { .player:not(:hover, :focus-within) :is(img, b) { animation: none; } }
@media print { nav, .player label { display: none; } figure, tr { break-inside: avoid; } }
"""
