// Times are in cycles. A span is [start, end, index of its note], and those of a row are in order.
"use strict";
const byId = id => document.getElementById(id);
const { cycles, clock, view: firstView, rows, notes } = JSON.parse(byId("data").textContent);
const [canvas, overview, tip] = ["timeline", "overview", "tip"].map(byId);
const [LEFT, AXIS, HEADING, ROW, OVERVIEW_ROW, LEAST_CYCLES] = [124, 22, 8, 22, 3, 8];
const style = name => getComputedStyle(document.body).getPropertyValue(`--${name}`) || "gray";
const number = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const total = Math.max(cycles, LEAST_CYCLES);
let from, to, hovered, grabbed;

let height = AXIS;
rows.forEach((row, at) => {
  row.isFirst = row.core !== rows[at - 1]?.core;
  height += row.isFirst && at ? HEADING : 0;
  [row.top, row.colour] = [height, style(row.pipe)];
  height += ROW;
});

const trackWidth = () => canvas.clientWidth - LEFT;
const timeAt = x => from + ((x - LEFT) / trackWidth()) * (to - from);

function contextOf(element, cssHeight) {
  element.style.height = `${cssHeight}px`;
  element.width = element.clientWidth * devicePixelRatio;
  element.height = cssHeight * devicePixelRatio;
  const context = element.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  return context;
}

// Each span of a row that lies in start..end, with its left edge and width in pixels.
function* visible(row, start, end) {
  const scale = trackWidth() / (end - start);
  for (const span of row.spans) {
    if (span[1] < start || span[0] > end) continue;
    const left = Math.max(span[0], start);
    yield [span, LEFT + (left - start) * scale, (Math.min(span[1], end) - left) * scale];
  }
}

function drawAxis(context) {
  const rough = ((to - from) / clock) * (110 / trackWidth());
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => power * factor >= rough);
  const digits = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
  for (let mark = Math.ceil(from / clock / step); mark * step * clock < to; mark++) {
    const x = Math.round(LEFT + ((mark * step * clock - from) / (to - from)) * trackWidth());
    const label = `${number(mark * step, digits)} µs`;
    context.fillStyle = style("rule");
    context.fillRect(x, 4, 1, height);
    context.fillStyle = style("faint");
    if (x + 4 + context.measureText(label).width < canvas.clientWidth)
      context.fillText(label, x + 4, AXIS / 2);
  }
  return digits;
}

function drawSpan(context, row, span, x, width) {
  const note = notes[span[2]], [y, tall] = [row.top + 2, ROW - 4];
  // Spans thinner than a pixel add up to a shade, which shows how busy the pipe is.
  const drawn = width > 3 ? width - 1 : Math.max(width, 0.2);
  context.fillStyle = row.colour;
  context.globalAlpha = note.many ? 0.25 : hovered && notes[hovered[2]].place !== note.place ? 0.45 : 1;
  context.fillRect(x, y, drawn, tall);
  if (note.many) {
    context.fillStyle = hatching;
    context.globalAlpha = 0.8;
    context.fillRect(x, y, drawn, tall);
  }
  context.globalAlpha = 1;
  if (span === hovered) context.strokeRect(x, y, Math.max(drawn, 1), tall);
  if (width < 18) return;
  const name = note.name.replace(/^asc\./, "");
  const labels = note.many ? [name] : [`${name} · line ${note.place}`, `${name}:${note.place}`, name];
  context.fillStyle = note.many ? style("ink") : "#fff";
  const label = labels.find(each => context.measureText(each).width < width - 7);
  if (label) context.fillText(label, x + 3, y + tall / 2 + 1);
}

const hatching = (() => {
  const tile = Object.assign(document.createElement("canvas"), { width: 8, height: 8 });
  const context = tile.getContext("2d");
  context.strokeStyle = "#fff";
  context.stroke(new Path2D("M0 8 8 0"));
  return context.createPattern(tile, "repeat");
})();

function drawOverview() {
  const tall = Math.max(Math.min(rows.length * OVERVIEW_ROW, 60), 18), each = tall / rows.length;
  const context = contextOf(overview, tall + 4);
  context.fillStyle = style("faint");
  context.fillText("whole run", 0, tall / 2 + 2);
  context.fillStyle = style("track");
  context.fillRect(LEFT, 2, trackWidth(), tall);
  rows.forEach((row, at) => {
    context.fillStyle = row.colour;
    for (const [span, x, width] of visible(row, 0, total)) {
      context.globalAlpha = notes[span[2]].many ? 0.25 : 0.8;
      context.fillRect(x, 2 + at * each, width, each);
    }
  });
  [context.globalAlpha, context.lineWidth, context.strokeStyle] = [1, 2, style("ink")];
  const scale = (trackWidth() - 2) / total;
  context.strokeRect(LEFT + 1 + from * scale, 1, Math.max((to - from) * scale, 1), tall + 2);
}

function draw() {
  const context = contextOf(canvas, height + 2), digits = drawAxis(context) + 1;
  for (const row of rows) {
    const middle = row.top + ROW / 2 + 1;
    context.fillStyle = style("rule");
    if (row.isFirst) context.fillRect(0, row.top - 1, canvas.clientWidth, 1);
    context.fillStyle = style("ink");
    // A vector core of a cube core stands right below it.
    if (row.isFirst) context.fillText(row.core.replace(/.*, /, "↳ "), 0, middle);
    context.fillStyle = style("faint");
    if (!row.lane) context.fillText(row.pipe, LEFT - 8 - context.measureText(row.pipe).width, middle);
    for (const place of visible(row, from, to)) drawSpan(context, row, ...place);
  }
  const [first, last] = [from, to].map(time => number(time / clock, digits));
  byId("range").textContent = `${first} to ${last} µs · ${number(to - from)} cycles`;
}

function show(start, end) {
  const length = Math.min(Math.max(end - start, LEAST_CYCLES), total);
  from = Math.min(Math.max((start + end - length) / 2, 0), total - length);
  to = from + length;
  draw();
  drawOverview();
}

const pan = by => show(from + by, to + by);
const zoom = (factor, about = (from + to) / 2) => {
  factor = Math.max(factor, LEAST_CYCLES / (to - from));
  show(about - (about - from) * factor, about + (to - about) * factor);
};

function spanUnder({ offsetX, offsetY }) {
  const row = rows.find(each => each.top <= offsetY && offsetY < each.top + ROW);
  const time = timeAt(offsetX);
  let [best, least] = [undefined, (3 * (to - from)) / trackWidth()];
  for (const span of row && offsetX >= LEFT ? row.spans : []) {
    const distance = Math.max(span[0] - time, time - span[1]);
    if (distance < least) [best, least] = [span, distance];
  }
  return best;
}

function hover(span, event) {
  if (span !== hovered) {
    hovered = span;
    draw();
  }
  tip.hidden = !span;
  if (!span) return;
  const note = notes[span[2]], length = span[1] - span[0];
  const part = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  tip.replaceChildren(
    part("b", note.detail ? `${note.name}: ${note.detail}` : note.name),
    part("span", `${number(length)} cycles, ${number(length / clock, 3)} µs, from ${number(span[0] / clock, 3)} µs`),
    part("code", `line ${note.place}: ${note.text}`),
  );
  tip.style.left = "0";
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const below = event.clientY + 18 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(Math.min(event.clientX + 12, room), 0)}px`;
  tip.style.top = `${event.clientY + (below ? 18 : -12 - tip.offsetHeight)}px`;
}

canvas.onpointerdown = event => {
  canvas.setPointerCapture(event.pointerId);
  grabbed = timeAt(event.offsetX);
};
canvas.onpointerup = canvas.onpointercancel = () => (grabbed = undefined);
canvas.onpointerleave = () => hover(undefined);
canvas.onpointermove = event => {
  if (grabbed !== undefined) pan(grabbed - timeAt(event.offsetX));
  hover(grabbed === undefined ? spanUnder(event) : undefined, event);
};
canvas.ondblclick = event => {
  const [start, end] = spanUnder(event) ?? [0, total];
  show(start - (end - start) / 10, end + (end - start) / 10);
};
canvas.onwheel = event => {
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(event.deltaY / 250), timeAt(event.offsetX));
  else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan((event.deltaX / trackWidth()) * (to - from));
  else return; // The page scrolls.
  event.preventDefault();
};
overview.onpointerdown = overview.onpointermove = event => {
  if (event.buttons) pan(((event.offsetX - LEFT) / trackWidth()) * total - (from + to) / 2);
};
const keys = {
  w: () => zoom(1 / 1.5),
  s: () => zoom(1.5),
  a: () => pan((from - to) / 5),
  d: () => pan((to - from) / 5),
};
onkeydown = event => void (event.ctrlKey || event.metaKey || event.altKey || keys[event.key]?.());
onresize = () => show(from, to);
byId("whole").onclick = () => show(0, total);
byId("detail").onclick = () => show(...firstView);
byId("closer").onclick = () => zoom(1 / 2);
byId("further").onclick = () => zoom(2);
show(...firstView);
