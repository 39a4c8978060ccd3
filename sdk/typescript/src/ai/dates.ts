// Finds dates and times in a model's instructions. Keys depend on these rules, so they are frozen.

const MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\\.?";
const DAY = "\\d\\d?(?:st|nd|rd|th)?";
const DATE_OR_TIME = new RegExp(
  [
    "\\d{4}[-/]\\d\\d[-/]\\d\\d",
    "\\d\\d?[./]\\d\\d?[./]\\d{2,4}",
    "\\d\\d?:\\d\\d(?::\\d\\d(?:\\.\\d+)?)?(?:\\s?[AP]M)?",
    "\\b(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?\\b",
    `\\b(?:${DAY} ${MONTH}|${MONTH} +${DAY}\\b|${MONTH}(?= \\d{4}))(?:,? \\d{4})?`,
  ].join("|"),
  "g",
);

export const withoutDates = (text: string): string => text.replace(DATE_OR_TIME, "\0");
