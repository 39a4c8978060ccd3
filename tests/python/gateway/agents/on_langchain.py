"""An agent from LangChain's create_agent. The argument is the prefix of its model."""

import sys

from langchain.agents import create_agent
from service import PROMPT, SYSTEM, TOOLS

agent = create_agent(f"{sys.argv[1]}:m", tools=TOOLS, system_prompt=SYSTEM)
print(agent.invoke({"messages": [{"role": "user", "content": PROMPT}]})["messages"][-1].text)
