// The style and the script of the flame graph. svg.cpp writes the elements and data they speak of.
#pragma once

#include <string_view>

namespace stacksnap {

// A box's class is w (warm) or c (cool), then its shade.
constexpr std::string_view kSvgStyle = R"css(
text { font: 11px "DejaVu Sans Mono", Menlo, Consolas, monospace; fill: #1d2129 }
#page { fill: #fff }
#subject { font: bold 17px system-ui, sans-serif }
#facts, #matched, #reset, #search { font: 13px system-ui, sans-serif; fill: #555e6c }
#matched, #reset { text-anchor: end }
#reset { fill: #1a63c4 }
#search { box-sizing: border-box; width: 100%; height: 100%; padding: 0 8px;
  border: 1px solid #c3c9d2; border-radius: 4px }
#frames rect { rx: 2.5px }
#frames g, #reset { cursor: pointer }
#frames g:hover, #frames .caller { opacity: .7 }
.w0 { fill: #f9946b } .w1 { fill: #faa066 } .w2 { fill: #fbab62 } .w3 { fill: #fcb665 }
.w4 { fill: #fdc16c } .wi { fill: #fedca8 } .wk { fill: #e8776f } .wj { fill: #ecd04c }
.wr { fill: #ecd0b9 }
.c0 { fill: #8db9f0 } .c1 { fill: #96c1f2 } .c2 { fill: #93c7ee } .c3 { fill: #a2cdf4 }
.c4 { fill: #acd4f4 } .ci { fill: #cfe6f9 } .ck { fill: #9aa2e6 } .cj { fill: #86d5d0 }
.cr { fill: #c6d3e3 }
#frames .found rect { fill: #e07af0 }
)css";

// It draws the picture again from the data, to the window's width, at each zoom and search.
constexpr std::string_view kSvgScript = R"js(
(() => {
'use strict';
const byId = id => document.getElementById(id);
const frames = byId('frames'), details = byId('details'), svg = frames.ownerSVGElement;
const data = JSON.parse(byId('profile').textContent);
const height = svg.height.baseVal.value, size = data.nodes.length / 5;
const nameOf = i => data.nodes[5 * i + 2];
const countOf = i => data.nodes[5 * i + 3];
const runningOf = i => data.nodes[5 * i + 4];

// A node's callees are the nodes after it and before its end.
const depth = new Uint32Array(size), parent = new Uint32Array(size);
const end = new Uint32Array(size).fill(size), start = new Float64Array(size);
for (let i = 1, open = [0]; i < size; i++) {
  let sibling = 0;
  for (let up = data.nodes[5 * i]; up > 0; up--) end[sibling = open.pop()] = i;
  parent[i] = open[open.length - 1];
  depth[i] = open.push(i) - 1;
  start[i] = (sibling ? start[sibling] + countOf(sibling) : start[parent[i]]) +
      data.nodes[5 * i + 1];
}

function add(container, tag, attributes, text = '', space = svg.namespaceURI) {
  const element = container.appendChild(document.createElementNS(space, tag));
  for (const key in attributes) element.setAttribute(key, attributes[key]);
  element.textContent = text;
  return element;
}

const tools = add(svg, 'g', {});
const reset = add(tools, 'text', {id: 'reset', x: -252, y: 26}, 'Reset zoom');
const matched = add(tools, 'text', {id: 'matched', y: 52});
const search = add(add(tools, 'foreignObject', {x: -240, y: 9, width: 240, height: 26}), 'input',
    {id: 'search', placeholder: 'Search (press /)', spellcheck: 'false'}, '',
    'http://www.w3.org/1999/xhtml');
let zoomed = 0, found = [], hint = '', width = 0;

const percent = (part, whole) => (whole ? 100 * part / whole : 0).toFixed(2) + '%';
const samples = count => count.toLocaleString('en') + (count === 1 ? ' sample' : ' samples');
const kinds = {i: 'inlined', k: 'kernel', j: 'JIT'};

function describe(i) {
  const count = countOf(i), parts = [samples(count), percent(count, countOf(0))];
  if (data.frequency) parts.push(+(count / data.frequency).toFixed(3) + ' s');
  if (data.hasStates) parts.push('running ' + percent(runningOf(i), count));
  if (data.shades[nameOf(i)] in kinds) parts.push(kinds[data.shades[nameOf(i)]]);
  return ` (${parts.join(', ')})`;
}

function fit(text, pixels) {
  const room = Math.max(2, Math.floor(pixels / data.character));
  const characters = [...text.slice(0, 2 * room + 2)];
  const columns = character => character >= '\u1000' ? 2 : 1;
  let used = characters.reduce((sum, character) => sum + columns(character), 0);
  if (used <= room) return text;
  while (used > room - 2) used -= columns(characters.pop());
  return characters.join('') + '..';
}

function drawBox(i, left, span, row) {
  const x = data.margin + left, y = data.header + (data.rows - 1 - row) * data.row;
  const name = nameOf(i), length = span > 2 ? span - 1 : span;
  const warm = data.hasStates ? length * (runningOf(i) / countOf(i)) : length;
  const box = add(frames, 'g', {});
  box.node = i;
  box.classList.toggle('found', !!found[name]);
  box.classList.toggle('caller', depth[i] < depth[zoomed]);
  add(box, 'title', {}, data.labels[name] + describe(i));
  const fill = (tone, width) =>
      add(box, 'rect', {class: tone + data.shades[name], x, y, width, height: data.row - 1});
  if (warm < length) fill('c', length);
  if (warm > 0) fill('w', warm);
  if (length - 5 >= 4 * data.character) {
    add(box, 'text', {x: x + 3, y: y + data.row - 5}, fit(data.labels[name], length - 5));
  }
}

function draw() {
  width = Math.max(svg === document.documentElement ? svg.clientWidth : 1200, 600);
  svg.setAttribute('viewBox', `0 0 ${width} ${height}`);
  tools.setAttribute('transform', `translate(${width - data.margin})`);
  reset.style.display = zoomed ? '' : 'none';
  frames.textContent = '';
  if (!countOf(0)) return;

  const full = width - 2 * data.margin, scale = full / countOf(zoomed), visible = [];
  let deepest = 0;
  for (let i = zoomed; i < end[zoomed];) {
    if (countOf(i) * scale < data.narrowest) { i = end[i]; continue; }
    deepest = Math.max(deepest, depth[i]);
    visible.push(i++);
  }
  // Callers make room for callees that would not fit, but one stays to zoom out by.
  const base = Math.max(0, Math.min(depth[zoomed] - 1, deepest + 1 - data.rows));
  for (let i = zoomed; depth[i] > base;) drawBox(i = parent[i], 0, full, depth[i] - base);
  for (const i of visible) {
    const row = depth[i] - base;
    if (row < data.rows) drawBox(i, (start[i] - start[zoomed]) * scale, countOf(i) * scale, row);
  }
  hint = deepest - base >= data.rows ? 'Deeper frames are not drawn: zoom in to see them.' :
      data.least > 1 ? `Frames of under ${samples(data.least)} are left out.` :
      'Click a frame to zoom in.';
  details.textContent = hint;
}

// A sample counts once, however many of its frames match.
function find() {
  let matches = label => label.includes(search.value);
  try {
    const pattern = new RegExp(search.value, /[A-Z]/.test(search.value) ? '' : 'i');
    matches = label => pattern.test(label) || label.includes(search.value);
  } catch { /* A name such as "operator[" is no pattern, and is looked for as it is. */ }
  found = search.value ? data.labels.map((label, name) => name > 0 && matches(label)) : [];
  let count = 0;
  for (let i = 0; i < size;) {
    if (found[nameOf(i)]) { count += countOf(i); i = end[i]; } else { i++; }
  }
  matched.textContent = !search.value ? '' :
      `Matched: ${data.least > 1 ? 'at least ' : ''}${percent(count, countOf(0))}`;
  draw();
}

function zoom(i) {
  zoomed = i;
  draw();
}

frames.addEventListener('click', event => zoom(event.target.closest('g').node));
frames.addEventListener('mouseover', event => {
  const i = event.target.closest('g').node, facts = describe(i);
  const room = width - 2 * data.margin - facts.length * data.character;
  details.textContent = fit(data.labels[nameOf(i)], room) + facts;
});
frames.addEventListener('mouseout', () => { details.textContent = hint; });
reset.addEventListener('click', () => zoom(0));
search.addEventListener('input', find);
addEventListener('resize', draw);
addEventListener('keydown', event => {
  const isFind = (event.ctrlKey || event.metaKey) && event.key === 'f';
  if (isFind || (event.key === '/' && event.target !== search)) {
    event.preventDefault();
    search.focus();
  } else if (event.key === 'Escape') {
    search.value = '';
    zoomed = 0;
    find();
  }
});
if (svg === document.documentElement) svg.setAttribute('width', '100%');
draw();
})();
)js";

}  // namespace stacksnap
