// The data of one project and target, unpacked from what data/target.py wrote.

const NO_DOMAIN = DATA.noDomain;
const textAt = (place) => DATA.texts[place];

/** A table's rows as objects. Their fields are declared in rows.py. */
function objects({ columns, rows }) {
  return rows.map((row) => Object.fromEntries(columns.map((column, i) => [column, row[i] ?? null])));
}

class TargetData {
  constructor(raw) {
    Object.assign(this, { project: raw.project, target: raw.target, title: raw.title, runsHere: raw.runsHere });
    this.nodes = raw.nodes.map((node) => ({
      ...node,
      domain: node.domain ?? NO_DOMAIN,
      message: textAt(node.message),
      change: raw.changes?.[node.change],
      children: [], tests: [], history: [], jobs: new Set(node.jobs),
    }));
    this.verdicts = objects(raw.verdicts);
    this.attempts = objects(raw.attempts).map((attempt) => this.withResults(raw, attempt));
    this.attemptsById = new Map(this.attempts.map((attempt) => [attempt.id, attempt]));
    for (const node of this.nodes) {
      node.parents = (node.parents ?? []).map((place) => this.nodes[place]);
      for (const parent of node.parents) (node.isTest ? parent.tests : parent.children).push(node);
      node.reason &&= this.reason(node.reason);
      node.renamedTo = this.nodes[node.renamedTo];
      node.lastAttempt = this.attemptsById.get(node.lastAttempt);
    }
    const nodesAt = (places) => places.map((place) => this.nodes[place]);
    this.causes = raw.causes.map((cause) => ({
      ...this.reason(cause),
      change: raw.changes?.[cause.change],
      domains: cause.domains.map((domain) => domain ?? NO_DOMAIN),
      affected: nodesAt(cause.affected), blocked: nodesAt(cause.blocked), atRisk: nodesAt(cause.atRisk),
    }));
    this.costRows = objects(raw.costs.rows).map((row) => ({ ...row, node: this.nodes[row.node] }));
    this.costViews = raw.costs.views;
    Object.assign(this, { reuse: raw.reuse, reliability: raw.reliability, incidents: raw.incidents ?? {}, mutes: raw.mutes ?? [] });
    this.countViews = raw.counts;

    const current = this.nodes.filter((node) => !node.gone);
    this.models = current.filter((node) => node.isAsset || node.isEphemeral);
    this.removed = this.nodes.filter((node) => node.removedAt);
    this.tests = current.filter((node) => node.isTest);
    this.sources = current.filter((node) => node.type === "source");
    // A domain that has no node today may still have past costs.
    this.domains = [...new Set([...current, ...this.removed, ...this.costViews].map((it) => it.domain))].filter(Boolean).sort();
    this.jobs = [...new Set([...this.attempts, ...this.models].map((it) => it.job))].filter(Boolean).sort();
    this.jobDomains = new Map(this.jobs.map((job) =>
      [job, new Set(current.filter((node) => node.jobs.has(job)).map((node) => node.domain))]));
  }

  reason(raw) {
    return {
      ...raw, node: this.nodes[raw.node], culprit: this.nodes[raw.culprit],
      error: textAt(raw.error), attempt: this.attemptsById.get(raw.attempt),
    };
  }

  withResults(raw, attempt) {
    const rows = (tables) => (Object.hasOwn(tables, attempt.id) ? objects(tables[attempt.id]) : []);
    const inSeconds = (ms) => (ms == null ? null : ms / 1000);
    const common = (row) => ({ attempt, node: this.nodes[row.node], ...this.verdicts[row.verdict] });
    attempt.error = textAt(attempt.error);
    attempt.results = [
      ...rows(raw.results).map((row) => Object.assign(common(row), {
        thread: raw.threads[row.thread], step: row.criticalStep, message: textAt(row.message),
        blocker: this.nodes[row.blocker], start: inSeconds(row.startMs), seconds: inSeconds(row.durationMs),
      })),
      ...rows(raw.checks).map((row) => Object.assign(common(row), { age: row.age })),
    ];
    attempt.domains = new Set();
    for (const result of attempt.results) {
      result.node.history.push(result);
      attempt.domains.add(result.node.domain);
    }
    return attempt;
  }

  /** The counts of models, tests and sources by state, from data/target.py. */
  counts({ domain, job }) {
    const view = this.countViews.find((known) => known.domain === domain && known.job === job);
    return view ?? { models: {}, tests: {}, sources: {} };
  }

  /** The figures that data/costs.py added up for these filters, if any statement matches them. */
  costs({ period, domain, job }) {
    const view = this.costViews.find((known) =>
      known.periods.includes(period.name) && known.domain === domain && known.job === job);
    const lists = ["byDomain", "byJob", "byNode", "overhead", "otherUse", "byDay", "byDayBefore", "byDayAndDomain", "slotsByDayAndJob"];
    return view && {
      ...view, total: this.costRows[view.total], audit: this.costRows[view.audit],
      ...Object.fromEntries(lists.map((list) => [list, view[list].map((place) => this.costRows[place])])),
    };
  }

  /** Says so if the records begin within the period before, which then seems quieter than it was. */
  partlyRecorded({ beforeSince, since }) {
    const first = DATA.unlisted ? null : this.attempts.at(-1)?.at;
    return first > beforeSince + (since - beforeSince) / 7 && first < since
      && `The records begin at ${moment(first)} UTC, so the period before is not whole.`;
  }

  /** Each node's whole cost, including the time when it was in another domain. */
  nodeCosts({ period, job }) {
    return new Map(this.costs({ period, job, domain: null })?.byNode.map((row) => [row.node, row]));
  }
}

/** What the filters let through. A `domain` or `job` of null stands for all. */
class Filter {
  constructor(scope, { domain, job, period }) {
    Object.assign(this, { scope, domain, job, period });
  }

  node = (node) =>
    (!this.domain || node.domain === this.domain) && (!this.job || node.jobs.has(this.job));

  result = ({ attempt }) => attempt.at >= this.period.since && (!this.job || attempt.job === this.job);

  attempt = (attempt) => {
    const domains = attempt.results.length ? attempt.domains : this.scope.jobDomains.get(attempt.job);
    return this.result({ attempt }) && (!this.domain || !domains.size || domains.has(this.domain));
  };

  cause = (cause) => {
    const nodes = [cause.node, ...cause.affected].filter(Boolean);
    return nodes.length ? nodes.some(this.node) : !this.job || cause.attempt?.job === this.job;
  };
}
