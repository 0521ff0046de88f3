// The first screen: one sentence, the gains, and the way to each verdict's evidence.

import { address } from "app/address.js";
import { chartCard } from "app/charts.js";
import { element } from "app/dom.js";
import { inCondition } from "app/episodes.js";
import { overview, page, record } from "app/source.js";
import { term } from "app/terms.js";
import { heading, list, pill, sheetCard, table } from "app/widgets.js";

export async function answerView() {
  const [answer, charts] = await Promise.all([overview(), record("charts")]);
  const cards = (/** @type {string} */ kind, tag = "h2") =>
    (charts ?? []).filter((chart) => chart.kind === kind).map((chart) => chartCard(chart, tag));
  const leading = answer.verdicts.filter((verdict) => verdict.isHeadline);
  const others = answer.verdicts.filter((verdict) => !verdict.isHeadline);
  const leftOut = page.stored?.leftOut ?? [];
  const gains = cards("gains");
  // A single chart of gains leaves room for the curve or the looks that led to it.
  const isWayThere = (/** @type {Chart} */ { kind, view }) =>
    ["curves", "looks"].includes(kind) && view === leading[0]?.view;
  const curve = gains.length < 2 && charts?.find(isWayThere);
  return [
    heading(answer.headline),
    element(
      "p.faint",
      {},
      [answer.subject, answer.total && `in all: ${answer.total}`].filter(Boolean).join(" · "),
    ),
    element(
      "div",
      { id: "warnings" },
      answer.warnings.map((warning) => element("p.banner", {}, warning)),
    ),
    element("div.grid", { id: "gains" }, gains, curve && chartCard(curve)),
    section("verdicts", "Verdicts", leading.length > 0 && verdictTable("Verdicts", leading)),
    section(
      "comparisons",
      "What was compared",
      answer.comparisons.length > 0 && element("div.stack", {}, answer.comparisons.map(comparison)),
    ),
    section("problems", "What went wrong", list(answer.problems)),
    section(
      "lost",
      "Where the gain was lost",
      list(answer.lostGains),
      element("div.grid", {}, cards("lost", "h3")),
    ),
    section("others", "On other tasks", others.length > 0 && verdictTable("Verdicts on other tasks", others)),
    element(
      "div.stack",
      { id: "sheets" },
      answer.sheets.map((sheet) => sheetCard(sheet)),
    ),
    section("caveats", "Before you rely on it", list(answer.caveats)),
    section(
      "left-out",
      "Left out of this file",
      list(leftOut),
      element("p.faint", {}, element("code", {}, "selfgym view DIR"), " shows everything."),
    ),
  ];
}

/**
 * There is no section if it has no content.
 * @param {string} id
 * @param {string} title
 * @param {Child} content
 * @param {Child} [more]
 */
function section(id, title, content, more) {
  return content && element("section", { id }, element("h2", {}, title), content, more);
}

/**
 * @param {string} title
 * @param {Verdict[]} verdicts
 */
function verdictTable(title, verdicts) {
  const hasGivenSides = verdicts.every((verdict) => verdict.hasGivenSides);
  const header = [
    "learner",
    "verdict",
    "view",
    hasGivenSides ? "score, A → B" : "score",
    "gain",
    "95% interval",
    ...(hasGivenSides ? [] : ["learning, a run"]),
  ];
  const rows = verdicts.map(
    ({ key, name, condition, suite, view, verdict, scores, gain, interval, cost }) => [
      element("a", { href: address("verdict", { key }) }, inCondition(condition, `${name} on ${suite}`)),
      pill(verdict),
      term(view),
      scores,
      element("b", {}, gain),
      interval,
      ...(hasGivenSides ? [] : [cost]),
    ],
  );
  return element("div.card", {}, table(title, header, rows, 3, true));
}

/** @param {Overview["comparisons"][number]} comparison */
function comparison({ headline, paragraphs, sheets }) {
  return element(
    "div.card",
    {},
    element("h3", {}, headline),
    paragraphs.map((paragraph) => element("p", {}, paragraph)),
    sheets.map(({ title, header, rows, name_columns }) => table(title, header, rows, name_columns, true)),
  );
}
