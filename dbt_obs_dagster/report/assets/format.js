// Numbers and times as words. Times are seconds since 1970, and are shown in UTC.

const DATA = JSON.parse(document.getElementById("data").textContent);
const DAY = 86400;
const UNKNOWN = "–";
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

const iso = (at) => new Date(at * 1000).toISOString();
const clock = (at) => iso(at).slice(11, 16);
const shortDate = (at) => `${MONTHS[iso(at).slice(5, 7) - 1]} ${Number(iso(at).slice(8, 10))}`;
const moment = (at) => `${iso(at).slice(0, 10)} ${clock(at)}`;
const count = (n) => n.toLocaleString("en-US");
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const figures = (n, digits) => n.toLocaleString("en-US", { maximumSignificantDigits: digits });
const percent = (share) => (share == null ? UNKNOWN : `${Math.round(100 * share)}%`);
const cut = (text, most) => (text.length > most ? `${text.slice(0, Math.max(most - 1, 0))}…` : text);

function span(seconds) {
  if (seconds == null) return UNKNOWN;
  if (seconds >= 2 * DAY) return `${count(Math.round(seconds / DAY))} days`;
  if (seconds >= 7200) return `${figures(seconds / 3600, 2)} h`;
  if (seconds >= 120) return `${figures(seconds / 60, seconds < 600 ? 2 : 3)} min`;
  return `${figures(seconds, seconds < 1 ? 2 : 3)} s`;
}

/** Counted from when the report was made, not from when it is read. */
function ago(at) {
  if (at == null) return muted("never");
  const gap = Math.abs(DATA.now - at);
  const [size, unit] = gap >= 7200 ? [3600, "h"] : [60, "min"];
  const length = gap >= 2 * DAY ? span(gap) : `${Math.round(gap / size)} ${unit}`;
  const words = gap < 60 ? "just now" : at > DATA.now ? `in ${length}` : `${length} ago`;
  return h("time", { datetime: iso(at), title: `${moment(at)} UTC` }, words);
}

/** To the cent, or to three figures below one: most models cost a fraction of a cent. */
function amount(value) {
  if (value == null) return UNKNOWN;
  const digits = { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return value === 0 || value >= 1 ? value.toLocaleString("en-US", digits) : figures(value, 3);
}

const money = (value) => (value == null ? UNKNOWN : `${amount(value)} ${DATA.currency}`);

function bytes(size) {
  if (size == null) return UNKNOWN;
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 5);
  return `${figures(size / 1024 ** power, 3)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}
