// Figures, downloads and printing. Values reach the page through textContent alone.
"use strict";

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function download(name, content, type) {
  const href = URL.createObjectURL(new Blob([content], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

function setUpFigure(figure) {
  const [image, caption] = ["img", "figcaption"].map((tag) => figure.querySelector(tag));
  const dialog = document.querySelector(".enlarged");
  image.onclick = add(caption, "button", { textContent: "Enlarge" }).onclick = () => {
    dialog.querySelector(".scrolls").replaceChildren(image.cloneNode());
    dialog.showModal();
  };
  add(caption, "button", { textContent: "Save", className: "save" }).onclick = () => {
    const bytes = Uint8Array.from(atob(image.src.split(",")[1]), (each) => each.charCodeAt(0));
    download(`${image.dataset.name}.png`, bytes, "image/png");
  };
}

document.querySelectorAll("figure").forEach(setUpFigure);

for (const data of document.querySelectorAll(".summary script")) {
  const button = Object.assign(data.parentNode.querySelector(".save"), { hidden: false });
  const text = JSON.stringify(JSON.parse(data.textContent), null, 1);
  button.onclick = () => download("summary.json", text, "application/json");
}

addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll(".claim details:not([open])")];
  for (const each of closed) each.open = true;
  addEventListener("afterprint", () => closed.forEach((each) => (each.open = false)), { once: true });
});
