// The data of one project and target, unpacked from what scope_data.py wrote.

const NO_DOMAIN = "(no domain)";
const ATTEMPT_FIELDS = [
  "id", "job", "command", "status", "at", "seconds", "error", "runId", "fullRefresh", "nodeCount",
  "threads", "overhead", "utilization", "pathSeconds", "shortest", "sla",
];
const METRIC_FIELDS = [
  "seconds", "queued", "scanned", "spilled", "sent", "partitions", "allPartitions", "slotMs",
];
const named = (fields, row) => Object.fromEntries(fields.map((field, i) => [field, row[i]]));
const textAt = (place) => DATA.texts[place];

function unpackCost([node, day, job, method, cost, credits, seconds, slotMs, billed, unknown], nodes) {
  return {
    node: nodes[node], at: day * DAY, job: DATA.labels[job] ?? "ingested",
    method: DATA.labels[method], domain: nodes[node]?.domain ?? NO_DOMAIN,
    cost, credits, seconds, slotMs, billed, unknown,
  };
}

class Scope {
  constructor(raw) {
    this.title = raw.title;
    this.runsHere = raw.runsHere;
    this.nodes = raw.nodes.map((node) => ({
      ...node,
      domain: node.domain ?? NO_DOMAIN,
      isTest: ["test", "unit_test"].includes(node.type),
      isAsset: ["model", "seed", "snapshot"].includes(node.type) && node.materialized !== "ephemeral",
      message: textAt(node.message),
      metrics: node.metrics && named(METRIC_FIELDS, node.metrics),
      children: [], tests: [], history: [], jobs: new Set(node.job ? [node.job] : []),
    }));
    for (const node of this.nodes) {
      node.parents = (node.parents ?? []).map((place) => this.nodes[place]);
      for (const parent of node.parents) (node.isTest ? parent.tests : parent.children).push(node);
      node.reason &&= this.reason(node.reason);
    }
    this.causes = raw.causes.map((cause) => ({
      ...this.reason(cause),
      domains: cause.domains.map((domain) => domain ?? NO_DOMAIN),
      affected: cause.affected.map((place) => this.nodes[place]),
    }));
    this.attempts = raw.attempts.map((row) => this.attempt(raw, named(ATTEMPT_FIELDS, row)));
    this.costs = raw.costs.map((row) => unpackCost(row, this.nodes));

    const current = this.nodes.filter((node) => !node.gone);
    this.assets = current.filter((node) => node.isAsset);
    this.tests = current.filter((node) => node.isTest);
    this.sources = current.filter((node) => node.type === "source");
    this.domains = [...new Set(current.map((node) => node.domain))].sort();
    this.jobs = [...new Set([...this.attempts, ...this.assets].map((it) => it.job))]
      .filter(Boolean).sort();
    this.jobDomains = new Map(this.jobs.map((job) =>
      [job, new Set(current.filter((node) => node.jobs.has(job)).map((node) => node.domain))]));
  }

  reason(raw) {
    return { ...raw, node: this.nodes[raw.node], error: textAt(raw.error) };
  }

  attempt(raw, attempt) {
    const verdict = (node, place) => {
      const [status, outcome] = raw.statuses[place];
      return { attempt, node: this.nodes[node], status, outcome };
    };
    const rows = (table) => (Object.hasOwn(table, attempt.id) ? table[attempt.id] : []);
    attempt.error = textAt(attempt.error);
    attempt.breached = attempt.sla != null && attempt.seconds > attempt.sla;
    attempt.results = [
      ...rows(raw.results).map(([node, status, thread, start, length, step, message, blocker]) =>
        Object.assign(verdict(node, status), {
          thread: raw.threads[thread], step, message: textAt(message), blocker: this.nodes[blocker],
          start: start == null ? null : start / 1000, seconds: length == null ? null : length / 1000,
        })),
      ...rows(raw.checks).map(([node, status, age]) => Object.assign(verdict(node, status), { age })),
    ];
    attempt.domains = new Set();
    for (const result of attempt.results) {
      result.node.history.push(result);
      result.node.jobs.add(attempt.job);
      attempt.domains.add(result.node.domain);
    }
    return attempt;
  }
}

/** What the filters let through. */
class Filter {
  constructor(scope, { domain, job, days }) {
    Object.assign(this, { scope, domain, job, days });
    this.since = days ? DATA.now - days * DAY : -Infinity;
    // Costs are kept by the day.
    this.costSince = Math.floor(this.since / DAY) * DAY;
    this.words = days ? `the last ${days === 1 ? "24 hours" : `${days} days`}` : "all time";
  }

  node = (node) =>
    (!this.domain || node.domain === this.domain) && (!this.job || node.jobs.has(this.job));

  attempt = (attempt) => {
    const domains = attempt.results.length ? attempt.domains : this.scope.jobDomains.get(attempt.job);
    return attempt.at >= this.since && (!this.job || attempt.job === this.job)
      && (!this.domain || !domains.size || domains.has(this.domain));
  };

  result = ({ attempt }) => attempt.at >= this.since && (!this.job || attempt.job === this.job);

  cost = (row) => row.at >= this.costSince && (!this.job || row.job === this.job)
    && (!this.domain || row.domain === this.domain);

  cause = (cause) => {
    const nodes = [cause.node, ...cause.affected].filter(Boolean);
    const job = this.scope.attempts.find((attempt) => attempt.id === cause.attempt)?.job;
    return nodes.length ? nodes.some(this.node) : !this.job || job === this.job;
  };
}
