// A table's columns now, beside the reference: first those that changed, then the rest.

import { byId, element, muted, pill, show } from "./dom.js";
import { count, counted, moment, percent } from "./format.js";

const SHOWN_BINS = 8;
const KINDS = {
  missing: "Missing",
  text: "Not a number",
  new_value: "New values",
  out_of_range: "Out of range",
  scale: "Another scale",
  stuck: "Stuck",
  mismatched: "Mismatched",
  shifted: "Shifted",
};

// Each refresh makes the rows anew, and must not close what somebody is reading.
const opened = new Set();

export function showTable({ table, diagnosis: { features } }) {
  const section = byId("table");
  section.hidden = !table;
  if (!table) return show("table");
  section.classList.toggle("leads", features.length > 0);
  const byName = new Map(table.columns.map((column) => [column.name, column]));
  const cards = (changes) => element("div.changes", {}, changes.map((each) => card(each, byName.get(each.name))));
  const own = features.filter((change) => change.moved_with === null);
  const followers = features.filter((change) => change.moved_with !== null);
  const others = table.columns.filter((column) => !features.some(({ name }) => name === column.name));
  const place = section.querySelector(".scrolls")?.scrollTop ?? 0;
  show(
    "table",
    element("div.bar", {}, element("h2", {}, "Columns"), element("p.key", {}, key("usual", "Reference"), key("now", "Now"))),
    muted(introduction(table, features)),
    own.length > 0 && cards(own),
    followers.length > 0 && [element("h3.part", {}, "Only moved with another column"), cards(followers)],
    others.length > 0 && features.length > 0 && element("h3.part", {}, "The other columns"),
    others.length > 0 && element("div.scrolls", {}, heading(), others.map(row)),
  );
  section.querySelector(".scrolls")?.scrollTo({ top: place });
}

const key = (kind, text) => element("span", {}, element(`i.${kind}`, {}), text);

function introduction({ column_count, columns }, features) {
  const found = features.length ? "those that changed come first" : "no change is seen";
  const listed = columns.length < column_count ? ` All are tested, and ${columns.length} are listed.` : "";
  return `Of ${counted(column_count, "column")}, ${found}.${listed} Open a row for its values. Chance alone moves a few percent.`;
}

function card({ name, kind, what, serious, since, moved_with }, column) {
  const tone = serious ? "alarm" : moved_with === null ? "warning" : "unknown";
  const title = element("div.bar", {}, element("h3", {}, name), pill(tone, KINDS[kind] ?? kind));
  // Numbers that have shifted are told by their whole shape.
  const bins = kind === "shifted" && column.type === "numeric" ? column.bins : furthestMoved(column.bins);
  return element("article", {}, title, element("p", {}, `${what}.`), muted(`Since ${moment(since)}.`), bars({ ...column, bins }));
}

const heading = () => element("div.line.muted", {}, ["Column", "Moved", "Missing", "Unseen"].map((text) => element("span", {}, text)));

function row(column) {
  const { name, distance, missing, unseen } = column;
  const beside = ({ now, usual }) => element("span", {}, percent(now), element("small.muted", {}, `was ${percent(usual)}`));
  const cells = [element("span", {}, name), element("span", {}, percent(distance)), beside(missing), beside(unseen)];
  const ontoggle = ({ target }) => (target.open ? opened.add(name) : opened.delete(name));
  return element("details", { open: opened.has(name), ontoggle }, element("summary.line", {}, cells), bars(column));
}

function bars({ bins, records, missing_count, text_count }) {
  const largest = Math.max(...bins.flatMap(({ usual, now }) => [usual, now]));
  const bar = (kind, share) =>
    element("div", {}, element(`i.${kind}`, { style: `--share: ${(share / largest).toFixed(3)}` }), percent(share));
  const lines = bins.map(({ label, usual, now }) => [element("dt", {}, label), element("dd", {}, bar("usual", usual), bar("now", now))]);
  const faults = [missing_count && counted(missing_count, "gap"), text_count && counted(text_count, "text")].filter(Boolean);
  const soFar = faults.length ? ` So far: ${faults.join(" and ")}.` : "";
  return [element("dl.bins", {}, lines.flat()), muted(`Measured on ${counted(records, "record")}.${soFar}`)];
}

/** In their own order, with the rest added up. */
function furthestMoved(bins) {
  if (bins.length <= SHOWN_BINS) return bins;
  const gap = ({ usual, now }) => Math.abs(now - usual);
  const rest = bins.toSorted((a, b) => gap(b) - gap(a)).slice(SHOWN_BINS - 1);
  const sum = (when) => rest.reduce((total, bin) => total + bin[when], 0);
  const others = { label: `${rest.length} other bins`, usual: sum("usual"), now: sum("now") };
  return [...bins.filter((bin) => !rest.includes(bin)), others];
}
