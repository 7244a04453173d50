// The list of attempts, and the page of one attempt.

function jobChart(job, attempts) {
  const points = attempts.map((attempt) => ({
    at: attempt.at,
    tone: attempt.status === "success" && attempt.breached ? "late" : attemptLook(attempt)[0],
    // An attempt that was cut short, never began, or ran only what was left has no duration to compare.
    seconds: !(attempt.tryNumber > 1) && (attempt.status === "success" || (attempt.status === "failed" && attempt.nodeCount))
      ? attempt.seconds : null,
    words: `${moment(attempt.at)}: ${spaced(attempt.status)}, ${span(attempt.seconds)}`,
    href: href("runs", attempt.id),
  }));
  const { sla } = attempts[0];
  const breaches = lastTries(attempts).filter((attempt) => attempt.breached).length;
  return card([job, muted(counted(lastTries(attempts).length, "run"), sla != null && `, ${count(breaches)} over the SLA`)],
    durationChart(`Duration of ${job} runs`, points, sla != null && { seconds: sla, words: "SLA" }));
}

function runs(scope, filter) {
  const attempts = scope.attempts.filter(filter.attempt);
  const runCount = lastTries(attempts).length;
  const jobs = [...groupBy(attempts, (attempt) => attempt.job)].sort((a, b) => b[1].length - a[1].length);
  const columns = [
    { title: "Started (UTC)", value: (a) => a.at, cell: (a) => h("span", { class: "nowrap" }, runLink(a, moment(a.at))) },
    { title: "Status", value: (a) => a.status, cell: (a) => badge(attemptLook(a)) },
    numbers("Try", (a) => a.tryNumber, count, { optional: true }),
    { title: "Job", value: (a) => a.job },
    { title: "Command", value: (a) => a.command && a.command + (a.fullRefresh ? ", full refresh" : "") },
    { ...numbers("Took", (a) => a.seconds), cell: (a) => [a.breached && badge(["late", "Over SLA"]), " ", span(a.seconds)] },
    numbers("Nodes", (a) => a.nodeCount, count),
    { title: "Error", wide: true, cell: (a) => (a.error ? muted(cut(a.error, 200)) : "") },
  ];
  return [
    heading("Runs", note(`${counted(runCount, "run")} in ${filter.period.words}`,
      runCount < attempts.length && `, in ${counted(attempts.length, "attempt")}`)),
    h("div", { class: "pair" }, jobs.map((group) => jobChart(...group))),
    card("Attempts",
      table("runs", columns, attempts, {
        search: (a) => [a.id, a.runId, a.job, a.command, a.status, attemptLook(a)[1], a.tryNumber ? "retry" : "", a.breached ? "over SLA" : "", a.error, moment(a.at)].join(" "),
        nothing: "No run matches the filters. Try a longer period.",
      }),
      DATA.unlisted > 0 && note(`${counted(DATA.unlisted, "older attempt")} can be found in fct_invocations.`)),
  ];
}

function bottleneck(attempt) {
  const { seconds, shortest, pathSeconds, overhead, utilization } = attempt;
  return facts("tiles", [
    ["Took", span(seconds), attempt.sla != null && `${attempt.breached ? "over" : "within"} its SLA of ${span(attempt.sla)}`],
    pathSeconds != null && ["Critical path", span(pathSeconds), overhead != null && `and ${span(overhead)} outside any node`],
    utilization != null && ["Threads busy", percent(utilization), `of ${counted(attempt.threads, "thread")}`],
    shortest != null && ["With more threads", span(shortest), "at best"],
  ]);
}

function otherTries(scope, attempt) {
  const tries = scope.attempts.filter((other) => attempt.tryNumber && other.tryNumber && other.runId === attempt.runId);
  return tries.sort((a, b) => a.at - b.at || a.tryNumber - b.tryNumber).map((other) =>
    (other === attempt ? h("strong", null, `Try ${other.tryNumber}`) : runLink(other, `Try ${other.tryNumber}`)));
}

function run(scope, filter, id) {
  const attempt = scope.attemptsById.get(id);
  if (!attempt) return [back("runs", "Runs"), empty("This report has no such run.")];
  const results = attempt.results.filter((result) => !filter.domain || result.node.domain === filter.domain)
    .sort((a, b) => GRAVITY.indexOf(resultTone(a)) - GRAVITY.indexOf(resultTone(b)) || b.seconds - a.seconds);
  const columns = [
    nameColumn("Node", (result) => result.node),
    { title: "Status", value: (result) => result.status, cell: (result) => badge(resultLook(result)) },
    { title: "Type", value: (result) => kindOf(result.node) },
    numbers("Took", finishedIn, span, { optional: true }),
    numbers("Age", (result) => result.age, span, { optional: true }),
    numbers("Critical step", (result) => result.step, count, { optional: true }),
    { title: "Note", wide: true,
      cell: (r) => (r.blocker && r.status === "skipped" ? muted("Blocked by ", nodeLink(r.blocker)) : r.message ? muted(cut(r.message, 200)) : "") },
  ];
  const search = ({ node, status, outcome, blocker }) =>
    [node.name, kindOf(node), status, spaced(status), outcome, outcome === "failure" && "failed", blocker && "blocked"].filter(Boolean).join(" ");
  const isCharted = attempt.results.length > 0;
  return [
    back("runs", "Runs"),
    heading([`${attempt.job}, ${moment(attempt.at)} UTC`, badge(attemptLook(attempt))],
      h("p", { class: "meta" },
        attempt.command && code(commandOf(attempt)),
        muted(`Attempt ${attempt.id}`),
        otherTries(scope, attempt),
        dagsterLink(attempt))),
    bottleneck(attempt),
    attempt.error && card("Error", block(attempt.error, "error")),
    attempt.nodeCount === 0 && card(null, empty("No node ran in this attempt.")),
    attempt.nodeCount > 0 && !isCharted && card("Timeline", empty(
      "To keep this file small, it charts only each job's latest runs.",
      "To chart this one, run ", code(`dbt-obs report --attempt ${attempt.id}`))),
    isCharted && attempt.command !== "source freshness" && card("Timeline", gantt(attempt, filter)),
    isCharted && card("Nodes", table("nodes", columns, results, { search })),
  ];
}

/**
 * Returns a result's duration if it ran to its end. A failure's duration would look like a fast
 * build.
 */
function finishedIn(result) {
  return ["success", "pass", "warn"].includes(result.status) ? result.seconds : null;
}
