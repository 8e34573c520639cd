// The reviewer's table. Only one page of rows is ever in the document, and always as text.
const PAGE_ROWS = 25;
const UNSURE = "?";
const find = (id) => document.getElementById(id);
const sheet = JSON.parse(find("sheet").textContent);
const rows = sheet.rows.map(([row, text, label, suggested, score, lot, answer], place) => (
  { row, text, label, suggested, score, lot, answer, place }
));
const choices = [...sheet.classes, UNSURE];
const storeName = `interp-probe ${sheet.key.split("-")[0]}`;
let answers = {}, shown = [], current = 0;

// Another tab may have answered since, so the store is read again before each change.
function remember(change = {}) {
  try {
    answers = { ...answers, ...JSON.parse(localStorage.getItem(storeName)), ...change };
    localStorage.setItem(storeName, JSON.stringify(answers));
  } catch {
    Object.assign(answers, change);
    find("unsaved").hidden = false;
  }
}

const answerOf = (own) => answers[own.row] || own.answer || "";
const FILTERS = {
  drawn: (own) => own.lot,
  open: (own) => own.lot && !answerOf(own),
  suspect: (own) => own.score > 0.5,
  answered: answerOf,
  all: () => true,
};
const ORDERS = {
  drawn: (a, b) => a.place - b.place,
  score: (a, b) => b.score - a.score,
  row: (a, b) => a.row - b.row,
};

function select() {
  const [words, label] = [find("search").value.toLowerCase(), find("label").value];
  shown = rows.filter(FILTERS[find("filter").value]).filter((own) => (
    (!label || own.label === label) && (!words || own.text.toLowerCase().includes(words))
  )).sort(ORDERS[find("order").value]);
  show(0);
}

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function card(own, place) {
  const item = element("li", place === current ? "current" : "", "");
  const doubt = own.suggested ? ` The audit suggests "${own.suggested}".` : "";
  const about = `Row ${own.row} is labelled "${own.label}". Suspicion: ${own.score.toFixed(2)}.`;
  item.append(element("p", "excerpt", own.text), element("p", "note", about + doubt));
  for (const [number, choice] of (sheet.classes.length ? choices : [own.label, UNSURE]).entries()) {
    const button = element("button", "", choice === UNSURE ? "Cannot tell" : choice);
    if (sheet.classes.length && number < 9 && choice !== UNSURE) button.dataset.key = number + 1;
    button.setAttribute("aria-pressed", answerOf(own) === choice);
    button.onclick = () => answer(place, answerOf(own) === choice ? "" : choice);
    item.append(button);
  }
  if (!sheet.classes.length) {
    const input = Object.assign(element("input", "", ""), { type: "number", step: "any" });
    Object.assign(input, { placeholder: "The right number", value: parseFloat(answerOf(own)) });
    input.onchange = () => remember({ [own.row]: input.value });
    item.append(input);
  }
  return item;
}

function show(place) {
  current = Math.max(Math.min(place, shown.length - 1), 0);
  const first = current - current % PAGE_ROWS, page = shown.slice(first, first + PAGE_ROWS);
  find("cards").replaceChildren(...page.map((own, i) => card(own, first + i)));
  const drawn = rows.filter(FILTERS.drawn), range = `${first + 1} to ${first + page.length}`;
  find("status").textContent = `${page.length ? `Showing ${range} of ${shown.length.toLocaleString("en")}` : "No rows match"}. `
    + `You have answered ${drawn.filter(answerOf).length} of the ${drawn.length} rows in the sample.`;
  find("back").disabled = !first;
  find("next").disabled = first + PAGE_ROWS >= shown.length;
}

function move(place) {
  show(place);
  document.querySelector("#cards .current")?.scrollIntoView({ block: "nearest" });
}

function answer(place, label) {
  remember({ [shown[place].row]: label });
  move(place + Boolean(label));
}

function download() {
  remember();
  // An apostrophe keeps a spreadsheet from running a text as a formula.
  const cell = (value) => `"${String(value ?? "").replace(/^(?= *[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;
  const lines = rows.filter((own) => own.lot || answers[own.row]).map((own) => [
    own.row, [sheet.key, ...own.lot ?? []].join("-"), own.text, own.label, own.suggested, answerOf(own),
  ]);
  const text = [sheet.columns, ...lines].map((line) => `${line.map(cell).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "review.csv" }).click();
}

find("label").append(...sheet.classes.map((name) => new Option(name, name)));
for (const id of ["label", "filter", "order"]) find(id).onchange = select;
find("search").oninput = select;
find("back").onclick = () => move(current - current % PAGE_ROWS - PAGE_ROWS);
find("next").onclick = () => move(current - current % PAGE_ROWS + PAGE_ROWS);
find("download").onclick = download;
document.addEventListener("keydown", (event) => {
  const box = find("cards").getBoundingClientRect(), inView = box.top < innerHeight && box.bottom > 0;
  const busy = event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey;
  if (busy || !inView || !shown.length) return;
  const label = { y: shown[current].label, [UNSURE]: UNSURE }[event.key] ?? sheet.classes[event.key - 1];
  const step = { j: 1, k: -1 }[event.key];
  if (label) answer(current, label);
  else if (step) move(current + step);
});
remember();
select();
