// One record as a card.

import { element, muted } from "./dom.js";
import { moment, probability } from "./format.js";

const SHOWN_DIGITS = 7;

function written(value) {
  if (value === null) return "(missing)";
  const isFraction = typeof value === "number" && !Number.isInteger(value);
  return String(isFraction ? Number(value.toPrecision(SHOWN_DIGITS)) : value);
}

/** A table row: its strange values with their reasons, and then any others that were kept. */
function cells({ strange_columns: strange = [], features = {} }) {
  const values = new Map(Object.entries(features));
  const named = strange.map(({ name, reason }) => {
    const value = values.get(name) ?? null;
    values.delete(name);
    return element("p.strange", {}, element("b", {}, name), ` ${reason}`, value !== null && `: ${written(value)}`);
  });
  const others = [...values].map(([name, value]) =>
    element("p", {}, element("span.muted", {}, `${name} `), written(value)),
  );
  return (named.length > 0 || others.length > 0) && element("div.text.cells", { tabIndex: 0 }, named, others);
}

export function recordCard(record, controls) {
  const isImage = record.thumbnail?.startsWith("data:image/");
  const predicted = record.predicted_class ?? `class ${record.prediction}`;
  const scores = `f ${probability(record.confidence)} · g ${probability(record.ood_probability)}`;
  const title = [record.id, record.segment, moment(record.time)].filter(Boolean).join("\n");
  return element(
    "article.record",
    { title },
    isImage && element("img", { src: record.thumbnail, alt: `The input of record ${record.id}` }),
    record.text && element("p.text", {}, record.text),
    cells(record),
    element(
      "div.facts",
      {},
      element("p", {}, "Taken for ", element("b", {}, predicted)),
      muted(scores),
      !isImage && !record.text && muted(`id ${record.id}`),
    ),
    controls,
  );
}
