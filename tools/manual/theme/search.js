// Finds the sections that hold every word of the query. A word may be part of a longer one, so
// `over_seeds` finds `mi.analysis.over_seeds`. MkDocs's own search needs a server.
const MOST_SHOWN = 50;
const pageTitles = new Map(searchIndex.docs.map((doc) => [doc.location, doc.title]));
const sections = searchIndex.docs.filter((doc) => doc.location.includes("#"));
for (const section of sections) {
  section.text = section.text.replace(/ \. (?=[a-z_])|(?<=\bmi) \. /g, "."); // split by highlighting
}

function score(section, words) {
  const title = section.title.toLowerCase();
  const text = section.text.toLowerCase();
  let total = 0;
  for (const word of words) {
    const times = text.split(word).length - 1;
    if (times === 0 && !title.includes(word)) return 0;
    total += (title.includes(word) ? 5 : 0) + Math.log1p(times);
  }
  return text.includes(words.join(" ")) ? total + 1 : total;
}

function result(section, words) {
  const page = pageTitles.get(section.location.split("#")[0]) ?? section.title;
  const link = document.createElement("a");
  link.href = section.location;
  link.textContent = page === section.title ? page : `${page}: ${section.title}`;
  const start = Math.max(0, section.text.toLowerCase().indexOf(words[0]) - 80);
  const entry = document.createElement("p");
  entry.append(link, document.createElement("br"), `…${section.text.slice(start, start + 240)}…`);
  return entry;
}

function search() {
  const words = query.value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = sections
    .map((section) => [words.length ? score(section, words) : 0, section])
    .filter(([value]) => value > 0)
    .sort(([a], [b]) => b - a);
  const shown = found.slice(0, MOST_SHOWN).map(([, section]) => result(section, words));
  document.getElementById("results").replaceChildren(...shown);
  document.getElementById("count").textContent = words.length ? `Sections found: ${found.length}` : "";
}

const query = document.getElementById("query");
query.value = new URLSearchParams(location.search).get("q") ?? "";
query.addEventListener("input", search);
search();
