// The tables of runs. Values reach the page through textContent alone.
"use strict";

const ROWS_AT_A_TIME = 200;
const COMPARISON = /(<=|>=|<|>|=)?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)/gi;

function shown(value) {
  if (value === null) return "";
  if (typeof value !== "number" || Number.isInteger(value)) return String(value);
  const rounded = Number(value.toPrecision(4));
  return Math.abs(rounded) < 1e-3 ? rounded.toExponential() : String(rounded);
}

function compares(value, sign, limit) {
  const same = value === limit || Number(shown(value)) === limit;
  const results = { "<": value < limit, "<=": value <= limit, ">": value > limit, ">=": value >= limit };
  return results[sign] ?? same;
}

function condition(text) {
  const wanted = text.trim().toLowerCase();
  const areComparisons = wanted.replace(COMPARISON, "").trim() === "";
  const comparisons = [...wanted.matchAll(COMPARISON)];
  return (value) =>
    typeof value === "number" && areComparisons
      ? comparisons.every(([, sign, limit]) => compares(value, sign, Number(limit)))
      : shown(value).toLowerCase().includes(wanted);
}

function ordering(column, direction) {
  return (first, second) => {
    const [a, b] = [first[column], second[column]];
    if (a === null || b === null) return (a === null) - (b === null); // empty cells come last
    return direction * (typeof a === "number" ? a - b : String(a).localeCompare(String(b)));
  };
}

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function setUp(root) {
  const { columns, data } = JSON.parse(root.querySelector("script").textContent);
  const [head, body, more] = ["thead", "tbody", ".more"].map((name) => root.querySelector(name));
  const [headings, filters] = [head.insertRow(), head.insertRow()];
  const conditions = columns.map(() => condition(""));

  function draw(limit = ROWS_AT_A_TIME) {
    const rows = data.filter((row) => row.every((value, column) => conditions[column](value)));
    body.replaceChildren();
    for (const row of rows.slice(0, limit)) {
      const line = body.insertRow();
      for (const value of row) add(line, "td", { textContent: shown(value), title: value ?? "" });
    }
    more.hidden = rows.length <= limit;
    root.querySelector(".shown").textContent =
      `${rows.length} of ${data.length} runs match` + (more.hidden ? "." : `; the first ${limit} are shown.`);
  }

  columns.forEach((name, column) => {
    const heading = add(headings, "th");
    add(heading, "button", { textContent: name }).onclick = () => {
      const rises = heading.getAttribute("aria-sort") !== "ascending";
      for (const other of headings.cells) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", rises ? "ascending" : "descending");
      data.sort(ordering(column, rises ? 1 : -1));
      draw();
    };
    const input = add(filters.insertCell(), "input", { placeholder: "filter", size: 1, ariaLabel: `Filter ${name}` });
    input.oninput = () => {
      conditions[column] = condition(input.value);
      draw();
    };
  });
  more.onclick = () => draw(2 * body.rows.length);
  draw();
}

document.querySelectorAll(".runs").forEach(setUp);
