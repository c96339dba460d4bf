#pragma once

// mm::to_html: one page, whose script draws the profiles that are put into it as JSON. It is inline in both
// modes, so that only a program that calls it holds the text. The script sets users' text only as text nodes.
#include <missmeter/compare.hpp>

namespace missmeter::detail {

inline constexpr const char* page_start = R"page(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>missmeter</title>
<style>
:root { color-scheme: light dark; --back: #f6f5f2; --card: #fff; --ink: #1f2328; --faint: #626972;
  --rule: #dfddd7; --hot: #c2410c; --cool: #0b68b4; --heat: 234 98 30; --chill: 40 130 220; }
@media (prefers-color-scheme: dark) {
  :root { --back: #14161a; --card: #1d2026; --ink: #e6e7e9; --faint: #9aa1ab; --rule: #32363e;
    --hot: #ff9a5c; --cool: #6cb8ff; --heat: 226 92 28; --chill: 44 124 214; } }
* { box-sizing: border-box; }
html { scroll-padding-top: 120px; }
body { margin: 0; background: var(--back); color: var(--ink); font: 14px/1.45 system-ui, sans-serif; }
header, main { padding: 0 max(16px, 50vw - 660px) 12px; }
header { position: sticky; top: 0; z-index: 2; background: var(--back); border-bottom: 1px solid var(--rule);
  }
h1 { font-size: 17px; margin: 0; }
h2 { font-size: 16px; margin: 26px 0 10px; }
h2 small { font-size: 13px; font-weight: 400; margin-left: 10px; }
p { margin: 4px 0; } p, .card b { overflow-wrap: anywhere; }
a, .link { color: var(--cool); text-decoration: none; }
a:hover, .link:hover { text-decoration: underline; }
button, select { font: inherit; color: inherit; background: none; border: 0; padding: 0; text-align: left; }
button, label { cursor: pointer; }
:focus-visible, label:has(:focus-visible) { outline: 2px solid var(--cool); outline-offset: -2px; }
code, .line { font: 12.5px/20px ui-monospace, monospace; }
small, .faint { color: var(--faint); }
.grew { color: var(--hot); } .shrank { color: var(--cool); }
.cut { display: block; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.row, nav, fieldset { display: flex; flex-wrap: wrap; align-items: baseline; gap: 2px 14px; }
.top { padding: 10px 0 8px; } .end { margin-left: auto; }
.badge { padding: 1px 7px; border-radius: 4px; font-size: 12px; background: rgb(var(--heat) / .22); }
fieldset { gap: 6px; margin: 0; padding: 0; border: 0; min-width: 0; flex-wrap: nowrap; overflow-x: auto; }
label { position: relative; flex: 1; max-width: 260px; padding: 4px 10px; white-space: nowrap; }
label input { position: absolute; opacity: 0; } label small { display: block; }
label:has(:checked) { border-color: var(--hot); box-shadow: inset 0 -3px var(--hot); }
.card, label { background: var(--card); border: 1px solid var(--rule); border-radius: 8px; }
.cards { display: grid; gap: 10px; grid-template-columns: repeat(auto-fit, minmax(min(100%, 340px), 1fr)); }
.cards > .card, .padded { padding: 10px 14px; min-width: 0; }
.figure { font-size: 21px; font-weight: 650; }
.note { margin: 10px 0; padding: 6px 12px; border-left: 3px solid var(--hot); white-space: pre-wrap; }
.split { display: grid; gap: 10px; grid-template-columns: minmax(0, 1fr) minmax(0, 2.3fr); }
.split > .card { display: flex; flex-direction: column; height: 430px; overflow: hidden; }
@media (max-width: 800px) { .split { grid-template-columns: minmax(0, 1fr); } header { position: static; } }
.scroll { flex: 1; overflow: auto; }
.heading { padding: 7px 12px; border-bottom: 1px solid var(--rule); font-weight: 600; width: 100%; }
option { background: var(--card); }
.entry { display: block; width: 100%; padding: 4px 12px; border-bottom: 1px solid var(--rule); }
.facts { font-size: 12.5px; } .cards > .link { grid-column: 1 / -1; }
.entry .row, .tight { flex-wrap: nowrap; }
.end, .share { white-space: nowrap; font-variant-numeric: tabular-nums; }
.entry, .line > :first-child {
  background: linear-gradient(var(--tint), var(--tint)) 0 / var(--bar) no-repeat; }
#code { padding: 4px 0; }
.chunk { content-visibility: auto; width: max-content; min-width: 100%; }
.line { display: flex; height: 20px; white-space: pre; tab-size: 4; }
.line > span { flex: none; padding-right: 10px; }
.line > :first-child { width: 17ch; text-align: right; }
.line > :nth-child(2) { width: 8ch; text-align: right; color: var(--faint);
  border-left: 1px solid var(--rule); }
.line > :last-child { flex: 1 0 auto; }
.line[aria-current] > :not(:first-child) { background: rgb(var(--chill) / .18); }
#facts { border-top: 1px solid var(--rule); } #facts:empty { display: none; }
.layout { display: flex; gap: 2px; margin: 8px 0 6px; }
.layout div { min-width: 3px; padding: 3px 0; overflow: hidden; font-size: 11px; text-indent: 4px; }
.swatch { display: inline-block; width: 10px; height: 10px; margin-right: 6px; }
.read { background: rgb(var(--chill) / .55); } .written { background: rgb(var(--heat) / .6); }
.untouched { background: repeating-linear-gradient(45deg, var(--rule) 0 3px, transparent 3px 6px); }
#frames { position: relative; }
#frames button { position: absolute; height: 23px; text-indent: 5px; font-size: 12px; border-radius: 3px;
  border: 1px solid var(--card); }
svg { width: 100%; font-size: 12px; fill: var(--faint); } polyline { fill: none; stroke: var(--rule); }
</style>
<body>
<noscript>This page draws itself with JavaScript.</noscript>
<script type="application/json" id="input">)page";

inline constexpr const char* page_end = R"page(</script>
<script>
"use strict";
// A comparison also has `before` and `changes`.
const input = JSON.parse(document.getElementById("input").textContent);
const { error, notes, before, after, changes } = input;
const details = { hints: [], sharing: [], lines: [], data: [], curve: [], levels: [], ...after.details };
let column = input.column < after.events.length ? input.column : 0;
let chosen = null;  // the line that the source shows

// Control characters are spelled out, so that source cannot reorder what is around it.
const plain = text => String(text).replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g,
  each => "\\u" + each.charCodeAt(0).toString(16).padStart(4, "0"));
const nodes = items => items.flat(3).filter(Boolean).map(each => each instanceof Node ? each : plain(each));

// make("p.faint", {title: "tip"}, "text"): the attributes are optional, and a function is a listener.
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = ["svg", "polyline", "circle", "text"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(children[0]?.constructor === Object ? children.shift() : {})) {
    if (typeof value === "function") made.addEventListener(key, value);
    else made.setAttribute(key, plain(value));
  }
  made.append(...nodes(children));
  return made;
}
const byId = id => document.getElementById(id);
const fill = (id, ...children) => byId(id).replaceChildren(...nodes(children));
const section = (id, title, remark, ...children) =>
  fill(id, make("h2", title, make("small", remark)), children);

const number = new Intl.NumberFormat("en", { maximumFractionDigits: 2 }).format;
const signed = value => (value > 0 ? "+" : value < 0 ? "\u2212" : "") + number(Math.abs(value));
const percent = share => share > 0 && share < 0.001 ? "<0.1%" : share < 1 && share > 0.999 ? ">99.9%"
  : (100 * share).toFixed(1) + "%";
const size = bytes => bytes >= 2 ** 20 ? number(bytes / 2 ** 20) + " MiB"
  : bytes >= 1024 ? number(bytes / 1024) + " KiB" : bytes + " B";
const baseName = path => path.slice(path.lastIndexOf("/") + 1);
const withoutDots = path => !/^\/(.*\/)?[./]/.test(path) ? path : "/" + path.split("/").reduce((kept, part) =>
  part === ".." ? kept.slice(0, -1) : part && part !== "." ? [...kept, part] : kept, []).join("/");
const keyOf = place => withoutDots(place.file) + ":" + place.line;
const event = () => after.events[column];
const comparison = () => changes?.[column];

// A row is a line or some data. Its weight is its count, or in a comparison its change.
const weight = row => changes ? row.after - row.before : row.after;
const amount = row => changes ? signed(weight(row)) : number(row.after);
const growth = part => Math.abs(part) < 0.001 ? "<0.1%"
  : signed(+(100 * (part > -1 ? Math.max(part, -0.999) : part)).toFixed(1)) + "%";
const share = row => !changes ? percent(row.after / (event().total || 1))
  : !weight(row) ? "no change" : row.before ? growth(weight(row) / row.before) : "new";
const trend = row => !changes || !weight(row) ? "" : weight(row) > 0 ? "grew" : "shrank";
const span = row => `${number(row.before)} \u2192 ${number(row.after)}`;
const bar = (row, largest) => ({ style: `--bar: ${100 * Math.abs(weight(row)) / (largest || 1)}% 100%; ` +
  `--tint: rgb(var(${weight(row) < 0 ? "--chill" : "--heat"}) / .27)` });
const heaviestFirst = rows => [...rows].sort((a, b) => Math.abs(weight(b)) - Math.abs(weight(a)));
const mattering = rows => rows.filter(each => Math.abs(weight(each)) >= Math.abs(weight(rows[0])) / 50);

const sources = new Map(after.files.filter(each => each.path).map(
  each => [each.path, new Map(each.lines.map(({ line, text }) => [line, text]))]));
const textOf = row => row.gone ? "" : sources.get(withoutDots(row.file))?.get(row.line)?.trim();
const spots = new Map(details.lines.map(each => [keyOf(each), each]));
let lines = [];

// A count belongs to the innermost line of its stack that is the user's.
function linesOfProfile() {
  const rows = new Map();
  for (const stack of after.stacks) {
    const blamed = stack.places.findLast(each => after.places[each].is_users) ?? stack.places.at(-1);
    const at = after.places[blamed];
    const file = after.files[at.file].path, key = at.line ? file + ":" + at.line : at.function;
    if (!rows.has(key)) rows.set(key, { ...at, file, name: at.line ? baseName(key) : key, after: 0 });
    rows.get(key).after += stack.counts[column];
  }
  return [...rows.values()].filter(weight);
}

// Whatever the library knows of a hotspot, but for what is shown elsewhere.
const shownElsewhere = new Set(["name", "file", "line", "function", "module", "event", "value", "at_least",
  "hint", "gain", "kind", "type", "samples"]);
function factsOf(spot) {
  const count = spot?.counts.find(each => each.event === event().name) ?? {};
  const spell = (key, value) => typeof value !== "number" ? value
    : key in count ? percent(value / (count.value ?? count.at_least))
    : /_(use|share)$/.test(key) ? percent(value) : key.endsWith("size") ? size(value) : number(value);
  return Object.entries({ size: 0, blocks: 0, element_size: 0, pattern: 0, ...spot, ...count })
    .filter(([key, value]) => value && typeof value !== "object" && !shownElsewhere.has(key))
    .map(([key, value]) => make("span", make("span.faint", key.replaceAll("_", " "), " "),
      spell(key, value)));
}

function linkTo(row) {
  const show = () => { showLine(row); byId("source").scrollIntoView(); byId("code").focus(); };
  return textOf(row) ? make("button.link", { click: show }, row.name)
    : make("span", row.name, row.gone && " (gone)");
}

function drawFindings() {
  const card = (figure, unit, look, row, ...words) => make("div.card",
    make("div.row", make("span.figure." + look, figure), make("span.faint", unit),
      make("span.end", linkTo(row))),
    make("code.cut.faint", textOf(row) || row.function), words.map(each => each && make("p", each)));
  const sharing = details.sharing.filter(each => each.is_false).map(each =>
    card(number(each.transfers), "transfers, at most", "grew",
      each.uses.find(use => use.writes) ?? each.uses[0],
      make("b", "Give each thread's data a cache line of its own, or keep it in a local"),
      make("small", `false sharing in ${each.buffer ?? each.address}`)));
  const hints = details.hints.map(each => {
    const spot = spots.get(keyOf(each));
    return card(each.gain.toFixed(2) + "\u00d7", "as fast, at most", "grew", each,
      make("b", each.hint[0].toUpperCase(), each.hint.slice(1)),
      make("small", [spot?.pattern, spot?.main_data].filter(Boolean).join(" in ")));
  });
  const worst = mattering(lines).slice(0, 3);
  const advice = changes ? [] : [...sharing.slice(0, 2), ...hints].slice(0, 3);
  const cards = advice.length ? advice : worst.map(each => card(amount(each), share(each), trend(each), each,
    changes && `${span(each)} in ${each.function}${each.helper && ", through " + each.helper}`));
  section("findings", changes ? "What changed most" : advice.length ? "Most worth fixing" : "What costs most",
    advice.length ? "by the model's estimate" : event().name,
    comparison()?.why ? make("p.note", "Not compared: ", comparison().why)
      : cards.length ? make("div.cards", cards) : make("p",
        changes ? "No line changed." : "The count is 0."));
}

// A long list grows on request, so that the page stays quick.
function listOf(rows, draw, count, step = 200, first = 0) {
  const more = make("button.link.padded", { click() {
    const added = listOf(rows, draw, step, step, first + count);
    more.replaceWith(...added);
    (added[0].querySelector("button") ?? added[0]).focus();
  } }, `${number(rows.length - first - count)} more`);
  return [...rows.slice(first, first + count).map(draw), ...(rows.length > first + count ? [more] : [])];
}

function drawSource() {
  const largest = Math.abs(weight(lines[0]));
  const entry = row => make("button.entry", { ...bar(row, largest), click: () => showLine(row) },
    make("span.row", make("span.cut", row.name, row.gone && " (gone)"), make("span.end", amount(row))),
    make("span.row", make("small.cut", row.function), make("small.end", share(row))));
  const firstIn = new Map(lines.filter(textOf).reverse().map(each => [each.file, each]));
  const files = [...new Set(lines.filter(textOf).map(each => each.file))];
  let folder = files[0] ?? "";  // that all are in
  while (!files.every(each => each.startsWith(folder)) || folder && !folder.endsWith("/"))
    folder = folder.slice(0, -1);
  const change = ({ target }) => showLine(firstIn.get(files[target.selectedIndex]));
  section("source", "Source", changes ? "growth in a shared helper stands at its caller"
      : "work in a library stands at the line that led to it", make("div.split",
    make("div.card", make("div.heading", "Lines"),
      make("div.scroll", { id: "lines" }, listOf(lines, entry, 100))),
    make("div.card", make("select.heading", { id: "file", "aria-label": "File", change },
        files.map(each => make("option", { value: each }, each.slice(folder.length)))),
      make("div.scroll", { id: "code", tabindex: 0, role: "group", "aria-label": "Source" }),
      make("div.padded", { id: "facts", "aria-live": "polite" }))));
  showLine(chosen ?? lines.find(textOf) ?? lines[0]);
}

// The browser lays out only the chunks that are in sight.
function drawFile(path) {
  const rows = new Map(lines.filter(each => each.file === path && !each.gone).map(each => [each.line, each]));
  const drawn = [], chunks = [], largest = Math.abs(weight(lines[0]));
  const blank = make("div.line", make("span"), make("span"), make("span"));
  const add = (...texts) => {
    drawn.push(blank.cloneNode(true));
    texts.forEach((text, i) => drawn.at(-1).children[i].append(text));
    return drawn.at(-1);
  };
  for (const [line, text] of sources.get(path)) {
    const row = rows.get(line);
    if (drawn.length && !sources.get(path).has(line - 1)) add("", "\u22ee", "");
    const added = add(row ? amount(row) : "", line, plain(text));
    added.id = "line-" + line;
    if (row) added.firstChild.style = bar(row, largest).style, added.onclick = () => showLine(row, true);
  }
  while (drawn.length) {
    const part = drawn.splice(0, 100);
    chunks.push(make("div.chunk", { style: `contain-intrinsic-size: 0 ${20 * part.length}px` }, part));
  }
  fill("code", chunks);
}

function showLine(place, isInSight) {
  chosen = place;
  const path = withoutDots(place.file), code = byId("code"), spot = spots.get(keyOf(place));
  const row = lines.includes(place) ? place : lines.find(each => !each.gone && keyOf(each) === keyOf(place));
  const lack = place.gone ? "This line is gone." : "There is no source text.";
  if (!textOf(place)) fill("code", make("p.padded.faint", lack));
  else if (code.dataset.path !== path) drawFile(path);
  byId("file").value = code.dataset.path = textOf(place) ? path : "";
  code.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const shown = textOf(place) && byId("line-" + place.line);
  if (shown) shown.setAttribute("aria-current", "true");
  const hint = !changes && spot?.counts.find(each => each.event === event().name)?.hint;
  fill("facts", make("div.row.facts", make("b", place.name), row && changes && make("span", span(row)),
    row?.helper && make("span", "through ", row.helper), !changes && factsOf(spot)),
      hint && make("p.facts.grew", hint));
  const index = shown && [...code.querySelectorAll(".line")].indexOf(shown);
  if (shown && !isInSight) code.scrollTop = 20 * index - code.clientHeight / 2;
}

function layoutOf(fields) {
  const use = field => field.writes ? "written" : field.reads ? "read" : "untouched";
  const describe = ({ offset, size, reads, writes }) =>
    (size > 1 ? `bytes ${offset}\u2013${offset + size - 1}: ` : `byte ${offset}: `) +
    (writes && reads ? "read and written" : writes ? "written" : reads ? "read" : "never touched");
  const row = field => make("small.cut", { title: field.lines.join(", ") }, make("span.swatch." + use(field)),
    describe(field), field.lines.length > 0 && " by " + field.lines.join(", "));
  return [make("div.layout", { "aria-hidden": true }, fields.map(each =>
    make("div." + use(each), { style: `flex: ${+each.size} 0 0`, title: describe(each) },
      String(each.offset)))),
    listOf(fields, row, 8)];
}

function drawData() {
  const known = new Map(details.data.map(each => [each.name, each]));
  const rows = heaviestFirst(comparison()?.data ??
    after.data.map(each => ({ name: each.name, after: each.counts[column] }))).filter(weight);
  const card = row => {
    const spot = row.gone ? undefined : known.get(row.name);
    const [, name, type] = /^(.*?)(?: <(.*)>)?$/s.exec(row.name);
    return make("div.card", { tabindex: -1 },
      make("div.row.tight", make("b", linkTo({ ...spot, ...row, name })),
        make("b.end." + trend(row), amount(row)), make("small.share", share(row))),
      type && make("code.cut", { title: type }, type), make("code.cut.faint", spot && textOf(spot)),
      make("p.row.facts", changes ? span(row) : factsOf(spot)),
      spot?.hot && make("p",
        `${size(spot.hot.size)} of it takes ${percent(spot.hot.share)} of its accesses.`),
      spot?.fields?.length > 0 && layoutOf(spot.fields));
  };
  if (!rows.length) return fill("data");
  section("data", "Data", "a picture shows the bytes of one element",
    make("div.cards", listOf(rows, card, Math.min(mattering(rows).length, 6), 30)));
}

// In a comparison, a frame has room for the larger of the two counts of each of its stacks.
function treeOfCalls() {
  const frame = (name, parent) =>
    ({ name, parent, calls: new Map(), own: [0, 0], before: 0, after: 0, width: 0 });
  const root = frame("all", null), frames = [root];
  for (const [side, profile] of [before, after].entries()) {
    const index = side ? column : comparison()?.column_before;
    for (const stack of profile?.stacks.filter(each => each.counts[index]) ?? []) {
      let at = root;
      for (const name of stack.places.map(each => profile.places[each].function)) {
        if (!at.calls.has(name)) frames.push(at.calls.set(name, frame(name, at)).get(name));
        at = at.calls.get(name);
      }
      at.own[side] += stack.counts[index];
    }
  }
  for (const each of frames.reverse()) {
    each.before += each.own[0], each.after += each.own[1], each.width += Math.max(...each.own);
    for (const key of each.parent ? ["before", "after", "width"] : []) each.parent[key] += each[key];
  }
  return root;
}

function drawFrames(zoomed) {
  const drawn = [], buttons = new Map();
  const describe = frame => `${frame.name}: ${changes ? span(frame) : number(frame.after)} (${share(frame)})`;
  const zoom = frame => drawFrames(frame).focus();
  const add = (frame, depth, left, width) => {
    const grown = weight(frame) / frame.width, tell = () => fill("frame", describe(frame));
    const colour = !changes ? `rgb(var(--heat) / ${0.16 + 0.6 * frame.own[1] / frame.width})`
      : Math.abs(grown) < 0.001 ? "var(--rule)"
      : `rgb(var(${grown > 0 ? "--heat" : "--chill"}) / ${0.2 + 0.6 * Math.abs(grown)})`;
    buttons.set(frame,
      make("button.cut", { tabindex: frame === zoomed ? 0 : -1, "aria-label": describe(frame),
      style: `top: ${23 * depth}px; left: ${left}%; width: ${width}%; background: ${colour}`,
      click: () => zoom(frame), mouseover: tell, focus: tell, keydown: pressed => move(pressed, frame, depth),
    }, frame.name));
    (drawn[depth] ??= []).push(frame);
  };
  const move = (pressed, frame, depth) => {
    const row = drawn[depth], at = row.indexOf(frame);
    const moves = { ArrowLeft: row[at - 1], ArrowRight: row[at + 1], ArrowUp: frame.parent,
      ArrowDown: drawn[depth + 1]?.find(each => each.parent === frame) };
    if (pressed.key === "Escape") zoom(drawn[0][0]);
    if (!(pressed.key in moves)) return;
    pressed.preventDefault();
    buttons.get(moves[pressed.key])?.focus();
  };
  const callers = [];
  for (let each = zoomed.parent; each; each = each.parent) callers.unshift(each);
  callers.forEach((each, depth) => add(each, depth, 0, 100));
  const waiting = [[zoomed, callers.length, 0]];
  for (let [frame, depth, left] of waiting) {
    add(frame, depth, left, 100 * frame.width / zoomed.width);
    for (const each of [...frame.calls.values()].sort((a, b) => b.width - a.width)) {
      if (each.width >= zoomed.width / 500) waiting.push([each, depth + 1, left]);
      left += 100 * each.width / zoomed.width;
    }
  }
  fill("frames", [...buttons.values()]);
  fill("frame", describe(zoomed));
  byId("frames").style.height = 23 * drawn.length + "px";
  return buttons.get(zoomed);
}

function drawCalls() {
  const root = comparison()?.why ? null : treeOfCalls();
  if (!root?.width) return fill("calls");
  section("calls", "Calls", (changes ? "orange grew, blue shrank. " : "") +
    "Click or Enter zooms, arrows move, Escape zooms out",
    make("div.card.padded", make("p.cut.faint", { id: "frame" }), make("div", { id: "frames" })));
  drawFrames(root);
}

function drawCurves() {
  const curves = [["before", before?.details, "--cool"], [changes ? "after" : "", details, "--hot"]]
    .filter(([, of]) => of?.curve?.length);
  if (!curves.length) return;
  const points = curves.flatMap(([, of]) => [...of.curve, ...of.levels]);
  const octaves = points.map(each => Math.log2(each.cache_size));
  const highest = Math.max(...points.map(each => each.misses), 4);
  const first = Math.floor(Math.min(...octaves)), last = Math.max(Math.ceil(Math.max(...octaves)), first + 1);
  const decade = 10 ** Math.floor(Math.log10(highest / 4));
  const step = decade * [1, 2, 5, 10].find(each => 4 * each * decade >= highest);
  const steps = Math.ceil(highest / step);
  const x = bytes => 100 + 1060 * (Math.log2(bytes) - first) / (last - first);
  const y = misses => 250 - 220 * misses / (step * steps);
  const line = (corners, style = "") => make("polyline", { points: corners.join(" "), style });
  const label = (at, anchor, text) => make("text", { x: at[0], y: at[1], "text-anchor": anchor }, text);
  const range = (from, to) => Array.from({ length: to - from + 1 }, (_, i) => from + i);
  section("curve", "Miss-ratio curve", "lines: a fully associative LRU cache; dots: the model's own caches",
    make("div.card.padded",
      make("svg", { viewBox: "0 0 1200 280", role: "img", "aria-label": "Misses by cache size" },
      range(0, steps).map(i => [line([[100, y(i * step)], [1160, y(i * step)]]),
        label([92, y(i * step) + 4], "end", number(i * step))]),
      range(first, last).map(i => label([x(2 ** i), 270], "middle", size(2 ** i))),
      curves[0][1].levels.map(({ name, cache_size }) => [label([x(cache_size), 16], "middle", name),
        line([[x(cache_size), 22], [x(cache_size), 250]], "stroke: var(--faint); stroke-dasharray: 3 4")]),
      curves.map(([, of, colour], i) => [
        line([...of.curve.map(each => [x(each.cache_size), y(each.misses)]),
          [1160, y(of.curve.at(-1).misses)]],
          `stroke: var(${colour}); stroke-width: 2.5`),
        of.levels.map(each =>
          make("circle",
            { cx: x(each.cache_size), cy: y(each.misses), r: 6 - 2 * i, fill: `var(${colour})` }))])),
      make("p.row", curves.map(([name, of, colour]) => make("span",
        make("span.swatch", { style: `background: var(${colour})` }), name, name && ": ",
        `working set ${size(of.working_set)}`)))));
}

function draw() {
  lines = heaviestFirst(comparison()?.lines ?? linesOfProfile());
  drawFindings();
  if (lines.length) drawSource(); else fill("source");
  drawData();
  drawCalls();
  fill("links", [...document.querySelectorAll("section:not(:empty)")].slice(1).map(
    each => make("a", { href: "#" + each.id }, each.firstChild.firstChild.textContent)));
}

function choiceOf(each, i) {
  const found = changes?.[i], change = () => { column = i; draw(); };
  return make("label",
    make("input", { type: "radio", name: "event", change, ...(i === column && { checked: "" }) }),
    make("small", each.name),
      make("b", each.partial ? "at least " : after.sampled && "about ", number(each.total)),
    found && " ", found && make("span." + trend(found), found.why ? "not compared" : share(found)));
}

document.title = changes ? "missmeter: what changed" : "missmeter: where the misses are";
document.body.append(
  make("header", make("div.row.top", make("h1", document.title),
      after.source.startsWith("simulated") && make("b.badge", "SIMULATED"), make("nav.end", { id: "links" })),
    make("fieldset", { "aria-label": "Event" }, after.events.map(choiceOf))),
  make("main", [error, ...notes].map(each => each && make("p.note", each)),
    ["findings", "source", "data", "calls", "curve"].map(id => make("section", { id })),
    make("p.faint.top", after.source)));
if (!error) drawCurves();
if (after.events.length) draw(); else fill("findings", make("p.top", "Nothing was counted."));
</script>
)page";

// A "<" can stand only in a string, where it could end the script element.
inline std::string page_with(std::string_view json) {
    std::string page = page_start;
    for (const char& each : json) page += each == '<' ? "\\u003c" : std::string_view(&each, 1);
    return page += page_end;
}

}  // namespace missmeter::detail

namespace missmeter {

inline std::string to_html(const profile& shown) { return detail::page_with(detail::page_input(shown)); }
inline std::string to_html(const comparison& shown) { return detail::page_with(detail::page_input(shown)); }

}  // namespace missmeter
