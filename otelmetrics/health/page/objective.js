// How an objective stands in this process.

const MAX_STANDINGS = 5;

const resultOf = standing => Object.values(standing.attributes).map(value => value || "(none)").join(" ");
const isMissed = standing => standing.good !== null && standing.good < standing.target;

// drawStanding shows the worst result of an objective.
function drawStanding(standing) {
  const { target, good, budget_left: left, burn_rate: burn, period, seen } = standing;
  const item = (term, value, detail, isBad) => el("div", isBad && "bad", el("dt", "", term), el("dd", "", el("b", "", value), detail));
  const outlook = left !== null && left <= 0 ? "the budget is spent" : burn > 1 ? `spent in ${seconds(left * period / burn)}` : burn !== null && "the budget lasts";
  return keyed("standing", el("dl", "standing",
    item(resultOf(standing) ? "Good, for " + resultOf(standing) : "Good", format("ratio", good), `target ${percent(target)}%`, isMissed(standing)),
    item("Budget left", format("ratio", left), bar(left === null ? NaN : Math.max(left, 0)), left !== null && left <= 0),
    item("Burn rate", format("factor", burn), outlook, burn > 1),
    item("Time seen", seconds(seen), `of ${seconds(period)}`)));
}

const drawStandings = standings => drawTable([`Worst of ${standings.length} results`, "Events", "Good", "Budget left", "Burn rate"],
  standings.slice(0, MAX_STANDINGS).map(standing => ({
    key: resultOf(standing), isBad: isMissed(standing),
    cells: [resultOf(standing), format("whole", standing.events), format("ratio", standing.good),
      format("ratio", standing.budget_left), format("factor", standing.burn_rate)],
  })));
