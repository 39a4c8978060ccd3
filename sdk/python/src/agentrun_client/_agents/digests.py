"""The digests in keys and records. They are stored, so the rules are frozen."""

from __future__ import annotations

import hashlib
import re

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE_OR_TIME = re.compile(
    "|".join(
        [
            r"\d{4}[-/]\d\d[-/]\d\d",
            r"\d\d?[./]\d\d?[./]\d{2,4}",
            r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?",
            r"\b(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?\b",
            rf"\b(?:{_DAY} {_MONTH}|{_MONTH} +{_DAY}\b|{_MONTH}(?= \d{{4}}))(?:,? \d{{4}})?",
        ]
    )
)


def digest(*parts: str | bytes) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="backslashreplace") if isinstance(part, str) else part
        hashed.update(b"%d:" % len(data))
        hashed.update(data)
    return hashed.hexdigest()[:16]


def digest_without_dates(text: str) -> str:
    return digest(_DATE_OR_TIME.sub("\0", text))
