// Costs as text. Most builds cost far less than a cent, and a row of zeros cannot be read.

const FRACTIONS = [[1, ""], [1e3, "thousandths of "], [1e6, "millionths of "], [1e9, "billionths of "]];

/** Gives what Python's `amount` does, and a test holds them equal. */
function amount(value) {
  const digits = Math.abs(value) >= 1 || value === 0 ? { maximumFractionDigits: 2 } : { maximumSignificantDigits: 3 };
  const format = new Intl.NumberFormat("en-US", { ...digits, roundingMode: "halfEven" });
  const [whole, fraction = ""] = format.format(value.toFixed(40)).split(".");
  return `${whole}.${fraction.padEnd(2, "0")}`;
}

/** An amount as the commands print it. */
const money = (text) => (text == null ? UNKNOWN : `${text} ${DATA.currency}`);

/** The unit for a page, in which the largest of these costs is at least a tenth. */
function moneyUnit(costs) {
  const most = greatest(costs.map((cost) => Math.abs(cost ?? 0)));
  const [times, part] = (most > 0 && FRACTIONS.find(([size]) => most * size >= 0.1)) || FRACTIONS[0];
  return { times, words: part ? `${part}1 ${DATA.currency}` : DATA.currency };
}

/** A table's cell, aligned on the decimal point. */
function moneyCell(cost, text, { times }) {
  if (cost == null) return null;
  const shown = cost > 0 && cost * times < 0.001 ? "<0.001" : times === 1 ? text : amount(cost * times);
  const [whole, fraction] = shown.split(".");
  return h("span", { title: money(text) }, `${whole}.`, h("span", { class: "fraction" }, fraction));
}

/** A column of the rows' `cost`, whose title names its unit. */
function moneyColumn(unit, rowOf = (row) => row, title = capital(unit.words)) {
  const cell = (row) => moneyCell(rowOf(row)?.cost, rowOf(row)?.costText, unit);
  return { title, value: (row) => rowOf(row)?.cost, cell, numeric: true, optional: true };
}

/** Which way a figure went, with a shape as well as a colour. A fall is the good way by default. */
function shift(by, words, { isRiseGood = false } = {}) {
  const tone = !by ? "none" : (by > 0) === isRiseGood ? "good" : "bad";
  return h("span", { class: `shift ${tone}${by > 0 ? " up" : by < 0 ? " down" : ""}` }, words);
}

const percentShift = (percent) => shift(percent, `${percent > 0 ? "+" : ""}${count(percent)}%`);
