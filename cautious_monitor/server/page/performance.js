// Recent labels beside the baseline, with the classes that have strayed furthest.

import { element, muted, nothing, show, table } from "./dom.js";
import { count, counted, moment, percent } from "./format.js";

const SHOWN_CLASSES = 5;
const RATES = { recall: "Recall", precision: "Precision", share: "Share" };

export function showPerformance({ performance: { labels, accuracy, expected_accuracy, baseline, classes } }) {
  if (baseline.accuracy === null) {
    show("baseline", "There is no baseline yet. The first refit with labels sets it.");
    const measured = `Accuracy is ${percent(accuracy)} on ${counted(labels, "label")}.`;
    return show("performance", labels ? element("p", {}, measured) : nothing("No recent labels."));
  }
  const accepted = baseline.since ? `the level accepted at ${moment(baseline.since)}` : "the level that was accepted";
  const source = baseline.source === "accepted" ? accepted : `the reference of ${baseline.version}`;
  show("baseline", `The baseline is ${source}. No refit changes it.`);
  if (!labels) return show("performance", nothing("No recent labels to compare with it."));
  const usual = percent(expected_accuracy ?? baseline.accuracy);
  const words = `Accuracy is ${percent(accuracy)} on ${counted(labels, "label")}, against the baseline's ${usual}.`;
  show("performance", element("p", {}, words), classes.length > 0 && classTable(classes.slice(0, SHOWN_CLASSES)));
}

function classTable(classes) {
  const cells = (each) => [
    each.name ?? `class ${each.index}`,
    count(each.labels),
    ...Object.keys(RATES).map((rate) => [percent(each[rate]), muted(`was ${percent(each.baseline[rate])}`)]),
  ];
  return table(["Class", "Labels", ...Object.values(RATES)], classes.map(cells));
}
