"""Pydantic AI in a DBOS workflow. Its integration records a tool only if that is a step of DBOS."""

import asyncio
import os

from dbos import DBOS
from pydantic_ai.durable_exec.dbos import DBOSDurability

from . import turns
from .pydantic_agent import build, converse


async def conversation() -> None:
    await converse(agent)


async def main() -> None:
    workflow = DBOS.workflow()(conversation)
    DBOS.launch()
    try:
        await workflow()
    finally:
        DBOS.destroy()


if __name__ == "__main__":
    database = os.environ["BENCH_POSTGRES"]
    DBOS(
        config={
            "name": "bench",
            "system_database_url": database,
            "enable_otlp": False,
            "log_level": "WARNING",
        }
    )
    agent = build(DBOSDurability(), read=DBOS.step()(turns.read))
    asyncio.run(main())
