/** Numbers, times and durations for a person to read. */

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const SMALL = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumFractionDigits: 6 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const MOMENT = new Intl.DateTimeFormat(undefined, {
  dateStyle: "medium",
  timeStyle: "long",
  hourCycle: "h23",
});

/** @type {Record<string, number>} */
const SECONDS = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };

/** @param {number} value */
export const amount = (value) => (value < 0.1 ? SMALL : WHOLE).format(value);

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${amount(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {Record<string, number> | null | undefined} counters */
export const usage = (counters) =>
  Object.entries(counters ?? {})
    .map(([name, value]) => `${amount(value)} ${name}`)
    .join(" · ");

/** @param {(Record<string, number> | null | undefined)[]} usages */
export function summed(usages) {
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const counters of usages)
    for (const [name, value] of Object.entries(counters ?? {})) sums.set(name, (sums.get(name) ?? 0) + value);
  return Object.fromEntries(sums);
}

/** @param {number} value */
export const dollars = (value) => DOLLARS.format(value);

/** @param {string} time */
export const clock = (time) => CLOCK.format(new Date(time));

/** @param {string} time */
export const moment = (time) => MOMENT.format(new Date(time));

/**
 * Formats a duration in its two largest units.
 * @param {number} seconds
 */
export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const parts = [
    `${Math.floor(whole / 86_400)}d`,
    `${Math.floor(whole / 3600) % 24}h`,
    `${Math.floor(whole / 60) % 60}m`,
    `${whole % 60}s`,
  ];
  const isZero = (/** @type {string} */ part) => part.startsWith("0");
  const first = parts.findIndex((part) => !isZero(part));
  return first < 0
    ? "0s"
    : parts
        .slice(first, first + 2)
        .filter((part) => !isZero(part))
        .join(" ");
}

/**
 * The seconds in a duration of a manifest, such as `1m30s`.
 * @param {string} text
 */
export function secondsIn(text) {
  const parts = [...text.matchAll(/([\d.]+)(ms|[smhdw])/g)];
  return parts.reduce((sum, [, number, unit = ""]) => sum + Number(number) * (SECONDS[unit] ?? 0), 0);
}

/** @param {string} time */
export function relative(time) {
  const past = (Date.now() - Date.parse(time)) / 1000;
  const [largest] = duration(Math.abs(past)).split(" ");
  if (Math.abs(past) < 5) return "just now";
  return past > 0 ? `${largest} ago` : `in ${largest}`;
}

/** @param {number} milliseconds */
export function elapsed(milliseconds) {
  if (milliseconds < 1000) return `${milliseconds} ms`;
  return milliseconds < 60_000 ? `${amount(milliseconds / 1000)} s` : duration(milliseconds / 1000);
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${amount(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}
