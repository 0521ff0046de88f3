// One episode step by step, beside another on the same task.

import { address, counter, setting } from "app/address.js";
import { changeCard } from "app/changes.js";
import { element } from "app/dom.js";
import { allEpisodes, chainOf, episodeLink, inCondition, moment, outcome } from "app/episodes.js";
import { request, usage } from "app/requests.js";
import { overview, record } from "app/source.js";
import { absent, choice, facts, figure, heading, mover, titledBlock, trail } from "app/widgets.js";

const MOST_OTHERS = 300;
const LONGEST_ACTION = 40;

/** @typedef {{ episode: Episode, stored: EpisodeRecord }} Opened */

export async function episodeView() {
  const episodes = await allEpisodes();
  const episode = episodes.get(setting("key"));
  if (!episode) return absent("episode");
  const others = [...episodes.values()].filter((other) => other.task === episode.task && other !== episode);
  const beside = setting("beside") ? episodes.get(setting("beside")) : farEnd(episode, others);
  const chosen = beside ? [episode, beside].sort((a, b) => a.checkpoint - b.checkpoint) : [episode];
  const records = await Promise.all(chosen.map((each) => record("episode", String(each.id))));
  const opened = chosen.flatMap((each, position) =>
    records[position] ? [{ episode: each, stored: records[position] }] : [],
  );
  const steps = Math.max(1, ...opened.map(({ stored }) => stored.steps.length));
  const step = counter("step", steps);
  const { condition, learner, suite, view, run } = episode;
  const verdict = (await overview()).verdicts.find(
    (each) =>
      each.condition === condition && each.learner === learner && each.suite === suite && each.view === view,
  );
  const isNear = (/** @type {Episode} */ other) =>
    Number(other === beside) * 2 + Number(chainOf(other) === chainOf(episode));
  /** @type {[string, string][]} */
  const options = others
    .sort((a, b) => isNear(b) - isNear(a))
    .slice(0, MOST_OTHERS)
    .map((other) => [other.key, `${describe(other, episode)}: ${outcome(other)}`]);
  return [
    verdict
      ? trail(
          ["Answer", address("")],
          [`${learner} on ${suite}, ${view}`, address("verdict", { key: verdict.key })],
        )
      : trail(["Episodes", address("episodes", { condition, learner, suite, view })]),
    heading(`Task ${episode.task}`),
    element("p.faint", {}, inCondition(condition, `${learner} on ${suite}, ${view}, run ${run}`)),
    element(
      "div.controls",
      {},
      steps > 1 && stepper(step, steps),
      others.length > 0 && choice("Beside it", "beside", [["none", "nothing"], ...options], beside?.key),
    ),
    element(
      "div.grid",
      { id: "panes" },
      await Promise.all(opened.map((each) => pane(each, episode, step, episodes))),
    ),
  ];
}

/**
 * The same task at the other end of the episode's own chain.
 * @param {Episode} episode
 * @param {Episode[]} others
 */
function farEnd(episode, others) {
  const peers = others.filter(
    (other) =>
      chainOf(other) === chainOf(episode) && other.view === episode.view && other.kind === "scheduled",
  );
  return (peers[0]?.checkpoint ?? 0) < episode.checkpoint ? peers[0] : peers.at(-1);
}

/**
 * It names only what tells the episode from the one that was opened.
 * @param {Episode} other
 * @param {Episode} opened
 */
function describe(other, opened) {
  const names = /** @type {const} */ (["condition", "learner", "view"]).filter(
    (name) => other[name] !== opened[name],
  );
  const text = [
    moment(other),
    ...names.map((name) => other[name]),
    ...(other.run === opened.run ? [] : [`run ${other.run}`]),
  ].join(", ");
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * @param {number} step
 * @param {number} steps
 */
function stepper(step, steps) {
  const previous = mover("← Previous step", step > 1 ? { step: step - 1, call: null } : null);
  const next = mover("Next step →", step < steps ? { step: step + 1, call: null } : null);
  previous.setAttribute("aria-keyshortcuts", "ArrowLeft");
  next.setAttribute("aria-keyshortcuts", "ArrowRight");
  const slider = element("input", {
    type: "range",
    min: 1,
    max: steps,
    value: step,
    "data-setting": "step",
    "aria-label": "Step",
  });
  return [previous, slider, next];
}

/**
 * @param {Opened} opened
 * @param {Episode} main
 * @param {number} wanted
 * @param {Map<string, Episode>} episodes
 */
async function pane({ episode, stored }, main, wanted, episodes) {
  const number = Math.min(wanted, stored.steps.length);
  const step = stored.steps[number - 1];
  const name = episode === main ? "call" : "besideCall";
  const picked = stored.calls.find((call) => call.name === setting(name));
  const ofAgent = stored.calls.filter((call) => !call.name.includes("judge."));
  const call = picked ?? stored.calls.find((each) => each.name === step?.call) ?? ofAgent.at(-1);
  const answered =
    call?.reply === undefined ? (stored.steps.find((each) => each.call === call?.name) ?? step) : call;
  const hasFurtherCalls = stored.calls.length > 1 && stored.calls.some((each) => each.reply !== undefined);
  /** @type {[string, string][]} */
  const options = stored.calls.map((each, position) => [
    each.name,
    `${position + 1} of ${stored.calls.length}: ${each.name}`,
  ]);
  const isPrinted = step?.call === "" && stored.calls.length > 0;
  const hasRequest = step?.call && call?.last !== null;
  const snapshot = episode.side
    ? stored.snapshot
    : element("a", { href: address("updates", { chain: chainOf(episode) }) }, stored.snapshot);
  return element(
    "article.card",
    {},
    element("h2", {}, `${describe(episode, main)}: ${outcome(episode)}`),
    facts(
      ...(step
        ? stepFacts(step, `${number} of ${stored.steps.length}${wanted > number ? ", ended" : ""}`)
        : []),
      ["snapshot", snapshot],
    ),
    stored.note && element("p.faint.lines", {}, stored.note),
    stored.retrieved && retrieved(stored.retrieved, episode, episodes),
    !hasRequest &&
      stored.rules &&
      element("details", {}, element("summary", {}, "Rules"), element("pre", { tabindex: 0 }, stored.rules)),
    !hasRequest && titledBlock(isPrinted ? "The agent was given" : "Observation", step?.observation),
    isPrinted && titledBlock("The agent printed", step.reply),
    hasFurtherCalls && element("div.controls", {}, choice("Call", name, options, call?.name)),
    call && (await request(stored, call)),
    titledBlock("Thinking", answered?.thinking),
    titledBlock("Reply", answered?.reply),
    call && element("p.role", {}, usage(call)),
    titledBlock("Feedback", step?.feedback),
    number === stored.steps.length && titledBlock("Verifier", stored.verifier),
    stored.left.length > 0 &&
      element(
        "div.stack",
        {},
        element("h3", {}, "What it changed in its home"),
        stored.left.map((change) => changeCard({ ...change, sources: [] }, episodes, episode.condition)),
      ),
  );
}

/**
 * @param {Step} step
 * @param {string} place
 * @returns {[string, Child][]}
 */
function stepFacts({ action, selfScore, reward, outcome: kind }, place) {
  const shown = action ?? "none";
  return [
    ["step", place !== "1 of 1" && place],
    ["action", shown.length > LONGEST_ACTION ? `${shown.slice(0, LONGEST_ACTION)}…` : shown],
    ["self-score", figure(selfScore)],
    ["reward", figure(reward)],
    ["the reply was", kind !== "legal" && kind.replace("_", " ")],
  ];
}

/**
 * @param {string[]} names
 * @param {Episode} episode
 * @param {Map<string, Episode>} episodes
 */
function retrieved(names, episode, episodes) {
  const items = names.map((name) =>
    element(
      "li",
      {},
      /^\d+\//.test(name) ? episodeLink(episodes, episode.condition, name) : element("code", {}, name),
    ),
  );
  return element(
    "div.retrieved",
    {},
    element("h3", {}, "Retrieved for this task, the best match first"),
    items.length ? element("ol", {}, items) : "Nothing.",
  );
}
