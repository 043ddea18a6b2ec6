"use strict";
const source = document.getElementById("data");
const page = JSON.parse(source.textContent);
const storageKey = `kagkeras-review-${source.dataset.digest}`;
const box = page.box;

// By card number: {chosen, values, rejected}. It survives a reload, where the browser allows.
let reviews = {};
let unsaved = false;
try {
  reviews = JSON.parse(localStorage.getItem(storageKey)) ?? {};
} catch {}

function remember() {
  try {
    localStorage.setItem(storageKey, JSON.stringify(reviews));
  } catch {
    unsaved = true;
  }
  showCount();
}

function showCount() {
  const done = Object.keys(reviews).length;
  document.getElementById("count").textContent = `${done} of ${page.cards.length} reviewed`;
  document.getElementById("download").disabled = !done && !page.rows.length;
}

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function buildCard(card, number) {
  const proposed = { chosen: card.chosen, values: card.values, rejected: false };
  const state = () => reviews[number] ?? proposed;
  const painters = [];
  const paint = () => painters.forEach((painter) => painter());

  function review(change) {
    if (change) reviews[number] = { ...state(), rejected: false, ...change };
    else delete reviews[number];
    remember();
    paint();
  }

  function choose(name) {
    const held = state().rejected ? [] : state().chosen;
    const toggled = held.includes(name) ? held.filter((other) => other !== name) : [...held, name];
    review({ chosen: page.several ? toggled : [name] });
  }

  const isChosen = (name) => !state().rejected && state().chosen.includes(name);

  function figure(picture) {
    const image = picture.source
      ? element("img", { src: picture.source, alt: picture.caption })
      : "";
    const shown = card.size && image ? canvas(image) : image;
    const node = element("figure", {}, shown, element("figcaption", {}, picture.caption));
    if (picture.choice === null && !picture.sets) return node;
    Object.assign(node, { role: "button", tabIndex: 0 });
    node.onclick = () =>
      picture.sets ? review({ values: { ...state().values, ...picture.sets } }) : choose(picture.choice);
    node.onkeydown = (event) => event.key === "Enter" && node.onclick();
    painters.push(() => {
      node.ariaPressed = picture.sets
        ? Object.entries(picture.sets).every(([name, value]) => state().values[name] === value)
        : isChosen(picture.choice);
    });
    return node;
  }

  function canvas(image) {
    const outline = element("div", { className: "box" });
    const node = element("div", { className: "canvas" }, image, outline);
    let from = null;
    function place(edges) {
      const [left, top, right, bottom] = edges.map((edge, i) => (100 * edge) / card.size[i % 2]);
      outline.hidden = edges[0] === null;
      const sides = { left, top, width: right - left, height: bottom - top };
      for (const name in sides) outline.style[name] = `${sides[name]}%`;
    }
    function point(event) {
      const area = node.getBoundingClientRect();
      const shares = [(event.clientX - area.left) / area.width, (event.clientY - area.top) / area.height];
      return shares.map((share, i) => Math.round(Math.min(1, Math.max(0, share)) * card.size[i]));
    }
    const spanned = (to) => [Math.min, Math.max].flatMap((end) => to.map((v, i) => end(v, from[i])));
    node.onpointerdown = (event) => {
      from = point(event);
      node.setPointerCapture(event.pointerId);
    };
    node.onpointermove = (event) => from && place(spanned(point(event)));
    node.onpointerup = (event) => {
      const edges = from && spanned(point(event));
      from = null;
      if (!edges || edges[2] - edges[0] < 2 || edges[3] - edges[1] < 2) return paint();
      const cells = Object.fromEntries(box.map((name, i) => [name, edges[i]]));
      review({ values: { ...state().values, ...cells } });
    };
    painters.push(() => place(box.map((name) => state().values[name])));
    return node;
  }

  const chips = element("div", { className: "choices" });
  if (page.label) {
    const other = element("input", { placeholder: "another…", ariaLabel: "Another label" });
    other.setAttribute("list", "names");
    other.onchange = () => {
      const typed = other.value.trim().replace(/\s+/g, " ");
      const same = (name) => name.toLowerCase() === typed.toLowerCase();
      const earlier = Object.values(reviews).flatMap((each) => each.chosen);
      const name = [...page.names, ...earlier].find(same) ?? typed;
      other.value = "";
      if (name && !isChosen(name)) choose(name);
    };
    chips.append(other);
    const buttons = new Map();
    painters.push(() => {
      for (const name of [...card.choices, ...state().chosen]) {
        if (buttons.has(name)) continue;
        buttons.set(name, element("button", { onclick: () => choose(name) }, name));
        other.before(buttons.get(name));
      }
      buttons.forEach((button, name) => (button.ariaPressed = isChosen(name)));
    });
  }

  const status = element("span");
  const undo = element("button", { onclick: () => review(null) }, "Undo");
  const article = element(
    "article",
    {},
    element("h3", { title: card.values.path }, card.title),
    element("p", { className: "note" }, card.note),
    element("div", { className: "pictures" }, ...card.pictures.map(figure)),
    card.sound ? element("audio", { src: card.sound, controls: true, preload: "none" }) : "",
    chips,
    element(
      "div",
      { className: "actions" },
      element("button", { onclick: () => review({}) }, "Accept"),
      element("button", { onclick: () => review({ rejected: true }) }, page.reject),
      undo,
      status,
    ),
  );
  painters.push(() => {
    const same = JSON.stringify(state()) === JSON.stringify(proposed);
    const word = state().rejected ? "rejected" : same ? "accepted" : "corrected";
    status.textContent = article.dataset.status = number in reviews ? word : "";
    undo.hidden = !(number in reviews);
  });
  paint();
  return article;
}

function reviewedTable() {
  const named = (row) => Object.fromEntries(page.columns.map((name, i) => [name, row[i]]));
  const kept = page.rows.map((row) => [named(row)]);
  for (const [number, { chosen, values, rejected }] of Object.entries(reviews)) {
    const card = page.cards[number];
    let names = rejected ? [] : chosen;
    if (!names.length && page.nothing) names = [page.nothing];
    const rowsFrom = (cells) =>
      page.label ? names.map((name) => ({ ...cells, [page.label]: name })) : rejected ? [] : [cells];
    const [first = kept.length, ...others] = card.rows;
    kept[first] = [...rowsFrom(values), ...card.extra];
    for (const other of others) kept[other] = rowsFrom(kept[other][0]);
  }
  const rows = kept.flat();
  const listed = new Set(rows.map((cells) => cells.path));
  for (const cells of page.emptied ? page.rows.map(named) : []) {
    if (!listed.has(cells.path)) rows.push({ ...cells, time: null, [page.label]: page.emptied });
    listed.add(cells.path);
  }
  const inOrder = (cells) => page.columns.map((name) => (Object.hasOwn(cells, name) ? cells[name] : null));
  return [page.columns, ...rows.map(inOrder)];
}

const [risky, numeric] = [new RegExp(page.risky), new RegExp(page.number)];

function csvCell(value) {
  let text = String(value ?? "");
  if (risky.test(text) && !numeric.test(text)) text = `'${text}`;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

document.getElementById("download").onclick = () => {
  const lines = reviewedTable().map((row) => `${row.map(csvCell).join(",")}\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
  element("a", { href, download: "reviewed.csv" }).click();
  unsaved = false;
};
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
document.addEventListener(
  "play",
  ({ target }) => document.querySelectorAll("audio").forEach((other) => other === target || other.pause()),
  true,
);

const cards = document.getElementById("cards");
cards.classList.toggle("wide", page.cards.some((card) => card.pictures.length > 2));
page.cards.forEach((card, number) => cards.append(buildCard(card, number)));
page.names.forEach((value) => document.getElementById("names").append(element("option", { value })));
showCount();
