"""Pydantic AI in a Temporal workflow, whose worker is this process."""

import asyncio
import os
from datetime import timedelta

from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalDurability
from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from .pydantic_agent import build, converse

NAME = "bench"
agent = build(TemporalDurability())


@workflow.defn
class Conversation:
    @workflow.run
    async def run(self) -> None:
        await converse(agent)


async def main() -> None:
    client = await Client.connect(os.environ["BENCH_TEMPORAL"], plugins=[PydanticAIPlugin()])
    async with Worker(
        client,
        task_queue=NAME,
        workflows=[Conversation],
        plugins=[AgentPlugin(agent)],
        # The sandbox would import this module again, and hide the clock from the workflow.
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        await client.execute_workflow(
            Conversation.run, id=NAME, task_queue=NAME, execution_timeout=timedelta(seconds=120)
        )


if __name__ == "__main__":
    asyncio.run(main())
