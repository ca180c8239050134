// The page's three steps, and the header above them.

import { $, counted, number, percent, say } from "./dom.js";
import { leave, load, setUpLabelling } from "./labelling.js";
import { drawResults, setUpResults } from "./results.js";
import { connect, onChange, server, unsaved } from "./server.js";

function go(step, loads = true) {
  for (const button of $("#steps").children) button.ariaCurrent = button.dataset.step === step ? "step" : null;
  $("#results").hidden = step !== "results";
  Object.assign(server, { wantsResults: step === "results", results: {} });
  $("#labelling").hidden = $("#dock").hidden = step === "results";
  history.replaceState(null, "", `#${step}`);
  if (step !== "results") return loads && load({ name: step === "check" ? "check" : "next" });
  leave();
  $("#zoom").close();
  scrollTo(0, 0);
  drawResults();
}

function trouble() {
  const answers = unsaved().flatMap(({ body }) => body.answers ?? [body]).length;
  const kept = answers ? ` Keep this tab open: it holds ${counted(answers, "answer")} to save.` : " Your labels are saved.";
  if (server.gone) return `The server is not answering. Run the same balearn label command again, and this page will go on.${kept}`;
  if (server.refusal) return `Not saved: ${server.refusal}. It will be tried again.${kept}`;
  const { failure } = server.status ?? {};
  return failure ? `The model has stopped: ${failure}. Your labels are still being saved. Restart balearn label to try again.` : "";
}

function drawHeader() {
  const state = !unsaved().length ? "saved" : server.gone || server.refusal ? "stuck" : "saving";
  $("#saved").dataset.state = state;
  say($("#saved"), { saved: "✓ All saved", saving: "Saving…", stuck: "Not saved" }[state]);
  say($("#trouble"), trouble(), true);
  const { status } = server;
  if (!status) return;
  document.title = `${status.folder} · balearn`;
  say($("#folder"), status.folder);
  say($("#total"), counted(status.images, "image"));
  say($("#labelled"), status.labelled ? number(status.labelled) : "", true);
  say($("#checked"), status.checked ? number(status.checked) : "", true);
  say($("#figure"), status.accuracy ? percent(status.accuracy.estimate) : "", true);
}

for (const button of $("#steps").children) button.onclick = () => go(button.dataset.step);
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.onmousedown = ({ clientX: x, clientY: y }) => {
    const { left, right, top, bottom } = dialog.getBoundingClientRect();
    if (x < left || x > right || y < top || y > bottom) dialog.close();
  };
}
$("#help-button").onclick = () => $("#help").showModal();
onChange(drawHeader);
setUpLabelling(go);
setUpResults(go);
connect();
go(["check", "results"].find((step) => location.hash === `#${step}`) ?? "label");
