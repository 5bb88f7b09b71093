// Draws the charts that charts.py describes. Users' text reaches Bokeh only as PlainText, as a
// formatter's result or as a tooltip's value, none of which it reads as HTML or mathematics.
"use strict";
const DAY = 86400000;
const DRAWN_AT_ONCE = 24; // the others wait until they are scrolled to

function spread(spec, side) {
  const keys = side === "x" ? /^(x\d?|left|right)$/ : /^(y\d?|top|bottom)$/;
  const places = spec.glyphs.flatMap(({ data }) =>
    Object.keys(data).filter((key) => keys.test(key)).flatMap((key) => data[key]))
    .filter(Number.isFinite);
  return [Math.min(...places), Math.max(...places)];
}

// Round values, placed as log(1 + x), and far enough apart to read.
function logTicks([low, high], digits = [1, 5, 2]) {
  const powers = Array.from({ length: 104 }, (_, at) => Number(`1e${at - 3}`));
  const ticks = new Map();
  for (const value of [0, ...digits.flatMap((digit) => powers.map((power) => digit * power))]) {
    for (const sign of [1, -1]) {
      const place = sign * Math.log1p(value);
      const isClear = [...ticks.keys()].every((other) => Math.abs(other - place) > (high - low) / 11);
      if (isClear && place >= low && place <= high) {
        const notation = value < 1e4 ? "standard" : value < 1e15 ? "compact" : "scientific";
        ticks.set(place, (sign * value || 0).toLocaleString("en", { notation }));
      }
    }
  }
  const isEnough = ticks.size > 3 || digits.length > 3;
  return isEnough ? ticks : logTicks([low, high], [...digits, 3, 1.5, 7, 4, 2.5, 6, 8, 1.2]);
}

function format(axis, code, args = {}) {
  axis.formatter = new Bokeh.CustomJSTickFormatter({ code, args });
}

function dress(plot, spec, side) {
  const { label, kind, names } = spec[side];
  const [axis] = side === "x" ? plot.below : plot.left;
  axis.setv({
    axis_label: label ? new Bokeh.PlainText({ text: label }) : null,
    axis_label_text_font_style: "normal",
    axis_line_color: "#b8c0cc",
    major_tick_line_color: "#b8c0cc",
    minor_tick_line_color: null,
  });
  const ticks = kind === "names" ? new Map(names.entries())
    : kind === "log" ? logTicks(spread(spec, side)) : new Map();
  if (kind === "names" || ticks.size > 2) {
    const places = [...ticks.keys()];
    axis.ticker = new Bokeh.FixedTicker({ ticks: places });
    format(axis, "return names[places.indexOf(tick)]", { places, names: [...ticks.values()] });
  } else if (kind === "log") {
    format(axis, "return String(+(Math.sign(tick) * Math.expm1(Math.abs(tick))).toPrecision(4))");
  } else if (kind === "date") {
    axis.ticker = new Bokeh.BasicTicker({ desired_num_ticks: 4 });
    format(axis, `return new Date(tick * ${DAY}).toJSON()?.slice(0, 10) ?? ""`);
  } else {
    axis.formatter = new Bokeh.BasicTickFormatter({ power_limit_high: 7 });
  }
  if (kind === "names" && side === "x") {
    axis.major_label_orientation = names.length > 20 ? "vertical" : 0.7;
  }
  const grid = plot.center.find((each) => each.dimension === (side === "x" ? 0 : 1));
  grid.setv({ ticker: axis.ticker, grid_line_color: kind === "names" ? null : "#edf0f4" });
}

async function draw(holder) {
  const spec = JSON.parse(holder.firstElementChild.textContent);
  for (const { data } of spec.glyphs) {
    for (const key in data) data[key] = data[key].map((value) => value ?? NaN);
  }
  const ranges = {};
  if (spec.x.kind === "names") ranges.x_range = [-0.5, spec.x.names.length - 0.5];
  if (spec.y.kind === "names") ranges.y_range = [spec.y.names.length - 0.5, -0.5];
  const plot = Bokeh.Plotting.figure({
    ...ranges,
    x_axis_type: spec.x.kind === "ratio" ? "log" : "linear",
    height: holder.clientHeight,
    sizing_mode: "stretch_width",
    tools: [],
    toolbar_location: null,
    outline_line_color: null,
    min_border_right: 24,
  });
  for (const { kind, style, data } of spec.glyphs) {
    const fields = Object.keys(data).filter((key) => key !== "tip").map((key) => [key, { field: key }]);
    const source = new Bokeh.ColumnDataSource({ data });
    const drawn = plot[kind]({ ...style, ...Object.fromEntries(fields), source });
    if (data.tip) plot.add_tools(new Bokeh.HoverTool({ renderers: [drawn], tooltips: "@tip" }));
  }
  for (const side of ["x", "y"]) dress(plot, spec, side);
  await Bokeh.Plotting.show(plot, holder);
  holder.classList.add("drawn");
}

const watcher = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    watcher.unobserve(target);
    draw(target);
  }
}, { rootMargin: "1500px" });
Bokeh.set_log_level("warn");
document.querySelectorAll(".chart").forEach((holder, at) => {
  if (at < DRAWN_AT_ONCE) draw(holder);
  else watcher.observe(holder);
});
