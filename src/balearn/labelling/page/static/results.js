// The accuracy, each class's recall, the confusion matrix, and saving.

import { $, counted, element, number, percent, redraw, say } from "./dom.js";
import { hasParts } from "./parts.js";
import { allSaved, ask, change, follow, onChange, server, unsaved } from "./server.js";

const FILES = {
  "predictions.csv": "a label for every image",
  "summary.txt": "the accuracy, in words",
  "classifier.model": "for balearn label --model, on later images",
  "classifier.onnx": "for other programs",
};
const MOST_IN_A_MATRIX = 14; // classes
const MOST_MISTAKES = 20;
let results = {};
let refusal = "";
let go;

function verdict({ accuracy, checked, checkGoal, current, guessing, learnt, failure }) {
  if (accuracy) {
    return [accuracy.sentence, "That is for the images that have no label of yours. The range holds the true figure at least 19 times in 20, whenever you look."];
  }
  if (current && checked === checkGoal) return ["All labelled by you", "The model has no image left to label."];
  if (failure) return ["Not known", "The model has stopped."];
  if (!guessing && learnt) return ["There is no model yet", "Name your classes, or label images of two of them."];
  if (checkGoal === null || (!current && (checked || !guessing))) return ["Measuring…", "The model has to read every image, and learn your latest labels."];
  return ["Not known yet", `Only a random sample can tell. The check has ${checked} of its ${counted(checkGoal, "answer")}.`];
}

// On a scale from 0 to 100%.
function interval([estimate, low, high]) {
  const [range, point] = [element("div", { class: "range" }), element("div", { class: "point" })];
  Object.assign(range.style, { left: `${100 * low}%`, right: `${100 * (1 - high)}%` });
  point.style.left = `${100 * estimate}%`;
  return element("div", { class: "track", "aria-hidden": true }, range, point);
}

const rowTitle = (name) => element("th", { class: "clip", scope: "row", title: name }, name);
const cell = (...children) => element("td", {}, ...children);

function score({ label, recall, words }) {
  const figure = (text) => {
    const [estimate, range] = text.split(" (");
    return cell(element(range ? "b" : "span", {}, estimate), range && element("small", {}, range.slice(0, -1)));
  };
  return element("tr", {}, rowTitle(label), cell(recall && interval(recall)), ...words.map(figure));
}

function confusion(counts, labels) {
  const opener = (answer, guess, count, text, attributes = {}) => {
    const title = `${counted(count, "image")} of ${answer}, guessed as ${guess}`;
    return element("button", { title, "aria-label": title, onclick: () => go({ name: "cell", label: answer, guess }), ...attributes }, text);
  };
  const met = labels.filter((label) => counts.some(([answer, guess]) => label === answer || label === guess));
  if (met.length > MOST_IN_A_MATRIX || server.status.tags) {
    const mistakes = counts.filter(([answer, guess]) => answer !== guess).sort((a, b) => b[2] - a[2]);
    const buttons = mistakes.slice(0, MOST_MISTAKES).map(([answer, guess, count]) => opener(answer, guess, count, `${count} × ${answer} as ${guess}`));
    const rest = mistakes.length - buttons.length;
    return element("div", { class: "row" }, ...buttons, rest > 0 && `and ${rest} more`, !mistakes.length && "It made no mistake in the check.");
  }
  const row = (answer) => {
    const own = new Map(counts.filter(([each]) => each === answer).map(([, guess, count]) => [guess, count]));
    const button = (guess) => own.has(guess) && opener(answer, guess, own.get(guess), number(own.get(guess)), { class: answer === guess ? "right" : "wrong" });
    return element("tr", {}, rowTitle(answer), ...met.map((guess) => cell(button(guess))));
  };
  const heads = met.map((label) => element("th", { scope: "col", title: label }, element("span", { class: "clip" }, label)));
  const corner = element("td", { class: "small" }, "Guess →", element("br"), "Your answer ↓");
  return element("table", {}, element("thead", {}, element("tr", {}, corner, ...heads)), element("tbody", {}, ...met.map(row)));
}

function shares(classes) {
  const size = ({ labels, checks, guesses }) => labels + checks + guesses;
  const most = Math.max(1, ...classes.map(size));
  return classes.toSorted((a, b) => size(b) - size(a)).map((each) => {
    const bar = element("div", { class: "bar" });
    bar.style.width = `${(100 * size(each)) / most}%`;
    return element("tr", {}, rowTitle(each.name), cell(bar), cell(number(each.labels + each.checks)), cell(number(each.guesses)));
  });
}

// So that the counts add up to the folder's.
function others({ classes, images, skipped, current, guessing }) {
  const rest = images - skipped - classes.reduce((sum, { labels, checks, guesses }) => sum + labels + checks + guesses, 0);
  const what = current && guessing ? "copies of images that you answered" : "with no guess yet";
  return [skipped && `${number(skipped)} skipped`, rest > 0 && `${number(rest)} ${what}`].filter(Boolean).join(", and ");
}

function savedFiles({ files, problems }, folder) {
  const line = (name) =>
    element(
      "p",
      {},
      name in FILES ? element("a", { href: `results/${name}`, download: name }, name) : element("b", {}, name),
      element("span", { class: "small" }, ` ${FILES[name] ?? "copies, in a folder for each class"}`),
    );
  return [
    files.length && element("p", { class: "small" }, `In ${folder}:`),
    ...files.map(line),
    ...problems.map((problem) => element("p", { class: "notice" }, problem)),
  ];
}

function drawAccuracy(status) {
  const { accuracy, checked, checkGoal } = status;
  const { classes = "", scores = [], findings = [], confusion: counts = [] } = status.current ? results : {};
  const [title, meaning] = verdict(status);
  say($("#verdict"), title);
  say($("#meaning"), meaning);
  $("#scale").hidden = !accuracy;
  const ticks = () => element("div", { class: "ticks" }, ...[0, 0.25, 0.5, 0.75, 1].map((tick) => element("span", {}, percent(tick))));
  redraw($("#scale"), accuracy, () => (accuracy ? [interval([accuracy.estimate, accuracy.low, accuracy.high]), ticks()] : []));
  say($("#missed"), classes, true);
  say($("#found"), status.finding?.words.join(" ") ?? "", true);
  $("#recall-panel").hidden = $("#confusion-panel").hidden = !scores.length;
  redraw($("#scores"), scores, () => scores.toSorted((a, b) => (a.recall?.[0] ?? 2) - (b.recall?.[0] ?? 2)).map(score));
  redraw($("#confusion"), [counts, scores], () => [confusion(counts, scores.map(({ label }) => label))]);
  redraw($("#findings"), findings, () => findings.map((text) => element("li", { class: "notice" }, text)));
  const more = counted(checkGoal - checked, checked ? "more image" : "image");
  say($("#check-more"), accuracy && checked ? `Narrow the range: check ${more}` : `Check ${more}`);
  $("#check-more").hidden = !status.guessing || !status.listed || checkGoal === checked;
  $("#label-more").hidden = checkGoal === checked;
  $("#end-check").hidden = !checked || checkGoal === checked;
}

function draw() {
  const { status } = server;
  if (!status || $("#results").hidden) return;
  const { saved, saving, marked } = status;
  drawAccuracy(status);
  redraw($("#shares"), status.classes, () => shares(status.classes));
  $("#question").hidden = !status.questions.length;
  redraw($("#question"), status.question, () => status.questions.map((name) => new Option(name, name, false, name === status.question)));
  say($("#others"), hasParts() ? "" : others(status) && `Besides: ${others(status)}.`, true);
  $("#reviewing").hidden = !status.accuracy;
  if (!unsaved().length) $("#max-error").value = status.maxError ?? "";
  say($("#promise"), status.promise, true);
  say($("#review"), marked ? `Review ${counted(marked, "image")}` : "", true);
  $("#save").disabled = !status.guessing || saving;
  const done = !status.listed ? "Looking for changes…" : saved.stale ? "These files are out of date. Save again." : "✓ Saved";
  say($("#save-state"), refusal || (saving ? (status.current ? "Saving…" : "Waiting for the model…") : saved.files.length ? done : ""));
  redraw($("#files"), [saved, saving], () => (saving ? [] : savedFiles(saved, status.out)));
}

export async function save() {
  if ($("#results").hidden) go({ name: "results" });
  await allSaved();
  refusal = (await ask("save", { copies: $("#copies").checked }))?.error ?? "";
  draw();
  $("#save").scrollIntoView({ block: "center" });
}

// `goTo(view)` shows a view. What this gives draws the results.
export function setUpResults(goTo) {
  go = goTo;
  $("#check-more").onclick = () => go({ name: "check" });
  $("#label-more").onclick = () => go({ name: "next" });
  $("#review").onclick = () => go({ name: "review" });
  $("#end-check").onclick = () => {
    const question = "The model will learn from these answers. Its accuracy will then be unknown, until you check again.";
    if (confirm(question)) change("end-check", {});
  };
  $("#max-error").onchange = () => change("note", { max_error: Number($("#max-error").value) || null });
  $("#question").onchange = () => change("note", { question: $("#question").value });
  $("#save").onclick = save;
  onChange(draw);
  const askAgain = follow(
    () => !$("#results").hidden && server.status.current && ["results"],
    (reply) => {
      results = reply.results ?? {};
      draw();
    },
  );
  return () => {
    results = {};
    askAgain();
    draw();
  };
}
