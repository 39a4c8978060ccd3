"""An agent on Pydantic AI. The argument is the prefix of its model."""

import sys

from pydantic_ai import Agent
from service import PROMPT, SYSTEM, TOOLS

print(Agent(f"{sys.argv[1]}:gpt-5", instructions=SYSTEM, tools=TOOLS).run_sync(PROMPT).output)
