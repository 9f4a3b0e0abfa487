// What a cell shows, and which cells a typed filter lets through.

const NUMBER = String.raw`[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?`;
const COMPARISON = new RegExp(String.raw`(<=|>=|!=|<|>|=)\s*(${NUMBER})`, "gi");

function shown(value) {
  if (value === null) return "";
  if (typeof value !== "number" || Number.isInteger(value)) return String(value);
  const rounded = Number(value.toPrecision(4));
  if (Number.isInteger(rounded)) return String(Number(value.toPrecision(9))); // 0.99999 is not 1
  return Math.abs(rounded) < 1e-3 ? rounded.toExponential() : String(rounded);
}

function compares(value, sign, limit) {
  const same = value === limit || Number(shown(value)) === limit;
  const results = { "<": value < limit, "<=": value <= limit, ">": value > limit, ">=": value >= limit };
  return results[sign] ?? same !== (sign === "!=");
}

function numberTest(term) {
  const text = (new RegExp(`^${NUMBER}$`, "i").test(term) ? "=" : "") + term;
  if (text.replace(COMPARISON, "").trim()) {
    throw new Error(`“${term}” is neither a number nor a comparison such as >0.5.`);
  }
  const comparisons = [...text.matchAll(COMPARISON)];
  return (value) => typeof value === "number" && comparisons.every(([, sign, x]) => compares(value, sign, Number(x)));
}

function textTest(term) {
  const pieces = term.toLowerCase().split("*");
  return (value) => {
    const text = shown(value).toLowerCase();
    if (pieces.length === 1) return text === pieces[0];
    let at = pieces[0].length;
    for (const piece of pieces.slice(1, -1)) {
      if ((at = text.indexOf(piece, at)) < 0) return false;
      at += piece.length;
    }
    return text.startsWith(pieces[0]) && text.slice(at).endsWith(pieces.at(-1));
  };
}

// It throws an Error that says what it does not understand.
function typedTest(text, isNumeric) {
  if (isNumeric && /\d,\d{3}\b|^\s*[<>=!]+\s*-?\d+,\d|\b0,\d/.test(text)) {
    throw new Error("Write decimals with a point and no other separator, and put a space after a comma between values.");
  }
  const terms = text.split(",").map((term) => term.trim()).filter(Boolean);
  const tests = isNumeric
    ? terms.map((term) => numberTest(term.replaceAll("−", "-")))
    : [text.trim(), ...terms].map(textTest); // a value may itself hold a comma
  return (value) => !terms.length || tests.some((test) => test(value));
}
