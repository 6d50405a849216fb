// One record as a card.

import { element, muted } from "./dom.js";
import { moment, probability } from "./format.js";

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
