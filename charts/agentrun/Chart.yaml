apiVersion: v2
name: agentrun
description: Runs long AI-agent workflows to their end, through crashes and lost nodes
type: application
version: 0.1.0
appVersion: 0.1.0
# The runtime is a native sidecar.
kubeVersion: ">=1.30.0-0"
keywords: [agents, checkpoints, durable-execution, operator]
