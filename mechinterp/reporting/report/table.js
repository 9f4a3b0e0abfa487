// The tables of runs.

const ROWS_AT_A_TIME = 200;
const MOST_CHOICES = 12;
const [PRINTED_ROWS, PRINTED_COLUMNS] = [200, 7];

function ordering(column, direction) {
  return (first, second) => {
    const [a, b] = [first[column], second[column]];
    if (a === null || b === null) return (a === null) - (b === null); // empty cells come last
    const areNumbers = typeof a === "number" && typeof b === "number";
    return direction * (areNumbers ? a - b : String(a).localeCompare(String(b)));
  };
}

// As in runs.csv, an apostrophe keeps a spreadsheet from taking text for a formula.
function csvCell(value) {
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value !== "string") return value ?? "";
  if (value === "-inf") return value;
  return `"${(/^[=+\-@\t\r]/.test(value) ? "'" : "") + value.replaceAll('"', '""')}"`;
}

function addRows(body, rows) {
  for (const row of rows) {
    const line = body.insertRow();
    for (const value of row) add(line, "td", { textContent: shown(value), title: value ?? "" });
  }
}

// A filter has a `state` that can be stored and set again, and gives a `test` of a cell.
function chosenFilter(cell, name, values, onChange) {
  const menu = add(cell, "details");
  const summary = add(menu, "summary", { ariaLabel: `Filter ${name}` });
  const list = add(menu, "div", { className: "choices" });
  const boxes = values.map((value) => {
    const label = add(list, "label");
    const box = add(label, "input", { type: "checkbox", autocomplete: "off", onchange: onChange });
    label.append(" ", shown(value) || "(empty)");
    return box;
  });
  addEventListener("click", (event) => (menu.open &&= menu.contains(event.target)));
  return {
    get state() {
      return boxes.flatMap((box, index) => (box.checked ? [index] : []));
    },
    set state(indices) {
      boxes.forEach((box, index) => (box.checked = Array.isArray(indices) && indices.includes(index)));
    },
    test() {
      const wanted = this.state.map((index) => values[index]);
      summary.textContent = wanted.length ? `${wanted.length} chosen` : "all";
      return (value) => !wanted.length || wanted.includes(value);
    },
  };
}

function typedFilter(cell, name, values, onChange) {
  const input = add(cell, "input", { type: "text", placeholder: "filter", size: 1, autocomplete: "off" });
  Object.assign(input, { ariaLabel: `Filter ${name}`, oninput: onChange });
  const isNumeric = values.some((value) => typeof value === "number");
  return {
    get state() {
      return input.value;
    },
    set state(text) {
      input.value = typeof text === "string" ? text : "";
    },
    test() {
      input.ariaInvalid = "true";
      const test = typedTest(input.value, isNumeric);
      input.ariaInvalid = "false";
      return test;
    },
  };
}

// Paper has no scroll bar, so the columns go in blocks that each begin with the first.
function layOutForPrint(place, columns, rows, total) {
  place.replaceChildren();
  const cut = rows.length > PRINTED_ROWS ? ` Only the first ${PRINTED_ROWS} are printed; runs.csv has them all.` : "";
  add(place, "p", { textContent: `${rows.length} of ${total} runs match.${cut}` });
  for (let start = 1; start < columns.length; start += PRINTED_COLUMNS) {
    const block = (row) => [row[0], ...row.slice(start, start + PRINTED_COLUMNS)];
    const table = add(place, "table");
    const headings = table.createTHead().insertRow();
    for (const name of block(columns)) add(headings, "th", { textContent: name });
    addRows(table.createTBody(), rows.slice(0, PRINTED_ROWS).map(block));
  }
}

function setUpTable(root) {
  const part = (selector) => root.querySelector(selector);
  const { columns, data } = JSON.parse(part("script").textContent);
  const [headings, cells] = [part("thead").insertRow(), part("thead").insertRow()];
  let matching = data;

  function draw(limit = ROWS_AT_A_TIME) {
    const problems = [];
    const tests = filters.map((filter, column) => {
      try {
        return filter.test();
      } catch (error) {
        problems.push(`The filter on ${columns[column]} is not applied. ${error.message}`);
        return () => true;
      }
    });
    matching = data.filter((row) => row.every((value, column) => tests[column](value)));
    part("tbody").replaceChildren();
    addRows(part("tbody"), matching.slice(0, limit));
    Object.assign(part(".problem"), { textContent: problems.join(" "), hidden: !problems.length });
    part(".more").hidden = matching.length <= limit;
    part(".reset").hidden = filters.every((filter) => !filter.state.length);
    part(".shown").textContent =
      `${matching.length} of ${data.length} runs match` + (part(".more").hidden ? "." : `; the first ${limit} are shown.`);
  }

  function changed() {
    history.replaceState({ ...history.state, [root.id]: filters.map((filter) => filter.state) }, "");
    draw();
  }

  function setFilters(states) {
    filters.forEach((filter, column) => (filter.state = states?.[column]));
  }

  const filters = columns.map((name, column) => {
    const heading = add(headings, "th");
    add(heading, "button", { textContent: name }).onclick = () => {
      const rises = heading.getAttribute("aria-sort") !== "ascending";
      for (const other of headings.cells) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", rises ? "ascending" : "descending");
      data.sort(ordering(column, rises ? 1 : -1));
      draw();
    };
    const distinct = [...new Set(data.map((row) => row[column]))];
    const values = distinct.map((value) => [value]).sort(ordering(0, 1)).flat();
    // A measurement is better compared than chosen, however few values it has.
    const areLabels = values.every((value) => typeof value !== "number" || Number(shown(value)) === value);
    const isFew = column > 0 && areLabels && values.length <= Math.min(MOST_CHOICES, data.length / 2);
    return (isFew ? chosenFilter : typedFilter)(cells.insertCell(), name, values, changed);
  });

  part(".more").onclick = () => draw(2 * part("tbody").rows.length);
  part(".reset").onclick = () => (setFilters(), changed());
  Object.assign(part(".save"), { hidden: false }).onclick = () => {
    const lines = [columns, ...matching].map((row) => `${row.map(csvCell).join(",")}\n`);
    download("runs.csv", lines.join(""), "text/csv;charset=utf-8");
  };
  addEventListener("beforeprint", () => layOutForPrint(part(".printed"), columns, matching, data.length));
  // After Back, a browser may or may not refill the fields. The stored state decides either way.
  addEventListener("pageshow", (event) => {
    if (!event.persisted) setFilters(history.state?.[root.id]);
    draw();
  });
  draw();
}

document.querySelectorAll(".runs").forEach(setUpTable);
