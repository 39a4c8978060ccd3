"""What many running runs would cost on S3, worked out from the measured requests of one."""

from .report import Report, size
from .traffic import NAMED, NOTHING, Costs

COUNTS = (1_000, 100_000)
SECONDS_PER_STEP = (60, 10, 1)
MONTH_SECONDS = 30 * 24 * 3600
GIB = 1 << 30
# S3 Standard's list prices in us-east-1, in dollars. Storage is at the price of the first 50 TB.
PUT_OR_LIST = 0.005 / 1000
GET_OR_HEAD = 0.0004 / 1000
GIB_MONTH = 0.023


def _price(operation: str) -> float:
    if operation.startswith("Delete"):
        return 0
    return GET_OR_HEAD if operation.startswith(("Get", "Head")) else PUT_OR_LIST


def show(report: Report, costs: Costs) -> None:
    step_price = sum(count * _price(operation) for operation, count in costs.s3_per_step.items())
    polls = costs.usage[NAMED].s3 - costs.usage[NOTHING].s3
    poll_price = sum(count * _price(name) for name, count in polls.items()) * MONTH_SECONDS / costs.window
    rows = []
    for count in COUNTS:
        for period in SECONDS_PER_STEP:
            steps = count * MONTH_SECONDS / period
            stored = steps * costs.stored_per_step
            rows.append(
                [
                    f"{count:,}",
                    f"{period} s",
                    f"{count / period * costs.s3_per_step['PutObject']:,.0f}",
                    f"${steps * step_price:,.0f}",
                    f"${count * poll_price:,.0f}",
                    size(stored),
                    f"${stored / GIB * GIB_MONTH:,.0f}",
                ]
            )
    heading = ["Running runs", "A 2 KiB step in", "PUTs a second", "Requests for 30 days"]
    report.table([*heading, "More with a runId", "Stored in 30 days", "Keeping that for a month"], rows)
