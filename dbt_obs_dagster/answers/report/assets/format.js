// Numbers and times as words. Times are seconds since 1970, and are shown in UTC.
// `counted`, `moment` and `span` give what Python's do, and a test holds them equal.

const DATA = JSON.parse(document.getElementById("data").textContent);
const DAY = 86400;
const UNKNOWN = "–";
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

const iso = (at) => new Date(at * 1000).toISOString();
const clock = (at) => iso(at).slice(11, 16);
const shortDate = (at) => `${MONTHS[iso(at).slice(5, 7) - 1]} ${Number(iso(at).slice(8, 10))}`;
const yearOf = (at) => iso(at).slice(0, 4);
const longDate = (at) => `${shortDate(at)}, ${yearOf(at)}`;
const moment = (at) => `${iso(at).slice(0, 10)} ${clock(at)}`;
const count = (n) => n.toLocaleString("en-US");
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const figures = (n, digits) => n.toLocaleString("en-US", { maximumSignificantDigits: digits });
const percent = (share) => (share == null ? UNKNOWN : `${Math.round(100 * share)}%`);
const cut = (text, most) => (text.length > most ? `${text.slice(0, Math.max(most - 1, 0))}…` : text);

const kindOf = (node) => (node.type === "operation" ? "hook" : node.type.replace("_", " "));

/** The size and name of the largest unit that fits twice. */
function unitOf(seconds) {
  return [[DAY, "days"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
}

function span(seconds) {
  if (seconds == null) return UNKNOWN;
  const [size, unit] = unitOf(seconds);
  const digits = size === 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 };
  // Python rounds a float's exact value, and rounds a half to the even neighbour.
  const format = new Intl.NumberFormat("en-US", { ...digits, roundingMode: "halfEven", useGrouping: false });
  return `${format.format((seconds / size).toFixed(40))} ${unit}`;
}

/** Formats a duration exactly, for the ticks of an axis, which `span` would round to the same text. */
function exactSpan(seconds) {
  const [size, unit] = unitOf(seconds);
  return `${figures(seconds / size, 3)} ${unit}`;
}

/** Says how long ago a time was, counted from when the report was made and not when it is read. */
function ago(at) {
  if (at == null) return muted("never");
  const gap = Math.abs(DATA.now - at);
  const length = gap < 120 ? "1 min" : span(gap);
  const words = gap < 60 ? "just now" : at > DATA.now ? `in ${length}` : `${length} ago`;
  return h("time", { datetime: iso(at), title: `${moment(at)} UTC` }, words);
}

function bytes(size) {
  if (size == null) return UNKNOWN;
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 5);
  return `${figures(size / 1024 ** power, 3)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}
