// One verdict, and the tasks that it rests on.

import { address, setting } from "app/address.js";
import { changeCard } from "app/changes.js";
import { chartCard } from "app/charts.js";
import { element } from "app/dom.js";
import { inCondition, readChain } from "app/episodes.js";
import { overview, record } from "app/source.js";
import {
  absent,
  choice,
  counted,
  facts,
  figure,
  heading,
  isSought,
  paged,
  pill,
  search,
  table,
  trail,
} from "app/widgets.js";

const KINDS = ["fixed", "lost", "better", "worse", "same", "unscored"];

export async function verdictView() {
  const key = setting("key");
  const verdict = (await overview()).verdicts.find((each) => each.key === key);
  if (!verdict) return absent("verdict");
  const { condition, suite, learner, view, hasGivenSides } = verdict;
  const [charts, changes, chains] = await Promise.all([
    record("charts"),
    record("tasks", key),
    record("chains"),
  ]);
  const sides = hasGivenSides ? await record("sides", condition ?? "") : null;
  const own = (charts ?? []).filter(
    (chart) =>
      ["curves", "looks"].includes(chart.kind) &&
      chart.suite === suite &&
      chart.view === view &&
      (chart.learner ?? learner) === learner &&
      (chart.condition ?? condition) === condition,
  );
  const links = (chains ?? []).flatMap((name) => {
    const chain = readChain(name);
    const isOwn = chain.condition === condition && chain.learner === learner && chain.suites.includes(suite);
    return isOwn ? [element("a", { href: address("updates", { chain: name }) }, `run ${chain.run}`)] : [];
  });
  return [
    trail(["Answer", address("")]),
    heading(inCondition(condition, `${verdict.name} on ${suite}, ${view}`), " ", pill(verdict.verdict)),
    facts(
      [hasGivenSides ? "score, A → B" : "score", verdict.scores],
      ["gain", verdict.gain],
      ["95% interval", verdict.interval],
      ["learning, a run", !hasGivenSides && verdict.cost],
    ),
    element("p", {}, verdict.explanation),
    !hasGivenSides &&
      links.length > 0 &&
      element(
        "p.links",
        { id: "chains" },
        element("span.faint", {}, "What it learned, update by update:"),
        links,
      ),
    element(
      "div.grid",
      { id: "charts" },
      own.map((chart) => chartCard(chart)),
    ),
    sides &&
      element(
        "section",
        { id: "sides" },
        element("h2", {}, "From A to B"),
        element(
          "div.stack",
          {},
          sides.map((change) => changeCard(change, new Map(), condition)),
        ),
      ),
    changes &&
      changes.tasks.length > 0 &&
      (changes.hasTwoEnds ? taskSection(changes, hasGivenSides) : scoreSection(changes)),
  ];
}

/**
 * @param {Records["tasks"]} changes
 * @param {boolean} hasGivenSides
 */
function taskSection({ counts, tasks }, hasGivenSides) {
  const kinds = KINDS.filter((kind) => counts[kind]);
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const found = tasks.filter(({ kind, task }) => (setting("kind") || kind) === kind && isSought(task));
  const [shown, pager] = paged(found);
  const hasRuns = tasks.some(({ runs }) => runs > 1);
  const header = [
    "task",
    "outcome",
    ...(hasGivenSides ? ["A", "B"] : ["before", "after"]),
    "change",
    ...(hasRuns ? [hasGivenSides ? "plays" : "runs"] : []),
  ];
  const rows = shown.map(({ task, opens, kind, before, after, change, runs }) => [
    taskLink(task, opens),
    pill(kind),
    figure(before),
    figure(after),
    figure(change, true),
    ...(hasRuns ? [figure(runs)] : []),
  ]);
  /** @type {[string, string][]} */
  const options = kinds.map((kind) => [kind, `${kind} (${figure(counts[kind])})`]);
  const tally = kinds.map((kind) => `${figure(counts[kind])} ${kind}`).join(", ");
  return element(
    "section",
    { id: "tasks" },
    element("h2", {}, "Tasks fixed and lost"),
    element("p", {}, `Of ${counted(total, "task")}: ${tally}. Luck moves some tasks too.`),
    tasks.length < total &&
      element("p.faint", {}, `This file lists the ${figure(tasks.length)} that changed most.`),
    element("div.controls", {}, choice("Show", "kind", [["", "all"], ...options]), search("Task")),
    element("div.card", {}, rows.length ? table("Tasks", header, rows, 2, true) : "No task matches."),
    pager,
  );
}

/**
 * With one checkpoint, the tasks have scores and no changes.
 * @param {Records["tasks"]} changes
 */
function scoreSection({ counts, tasks }) {
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const [shown, pager] = paged(tasks.filter(({ task }) => isSought(task)));
  const rows = shown.map(({ task, opens, after }) => [taskLink(task, opens), figure(after)]);
  return element(
    "section",
    { id: "tasks" },
    element("h2", {}, "Tasks"),
    tasks.length < total &&
      element("p.faint", {}, `This file lists ${figure(tasks.length)} of ${figure(total)}.`),
    element("div.controls", {}, search("Task")),
    element("div.card", {}, rows.length ? table("Tasks", ["task", "score"], rows, 1) : "No task matches."),
    pager,
  );
}

/**
 * @param {string} task
 * @param {string | null} opens
 */
function taskLink(task, opens) {
  return opens ? element("a", { href: address("episode", { key: opens }) }, task) : task;
}
