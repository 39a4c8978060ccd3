# The image of the operator, and of the runtime that it adds to each run's pod. There is no public
# one: build it with `make image` or the Dockerfile, then load it on the nodes or push it.
image:
  repository: agentrun.local/agentrun
  tag: dev
  pullPolicy: IfNotPresent

# For the operator's pods. A run's pod needs its own, in its template or on its node.
imagePullSecrets: []

# One replica leads, and the others stand by.
replicas: 2

resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 512Mi

nodeSelector: {}

# A replica on a lost node is replaced after 30 s, where Kubernetes would wait five minutes.
tolerations:
  - key: node.kubernetes.io/not-ready
    operator: Exists
    effect: NoExecute
    tolerationSeconds: 30
  - key: node.kubernetes.io/unreachable
    operator: Exists
    effect: NoExecute
    tolerationSeconds: 30

# If empty, replicas prefer different nodes.
affinity: {}

priorityClassName: ""
podAnnotations: {}
podLabels: {}

# A RUST_LOG filter, such as `info,agentrun=debug`.
logLevel: info

# More environment variables for the operator, as in a container's `env`.
env: []

serviceAccount:
  # For example, the annotation that gives the operator a cloud identity.
  annotations: {}

crds:
  # The CRDs are upgraded with the chart. They stay after an uninstall, and so do all runs.
  install: true

admission:
  # A decision must name its author in `by`, and the author needs the action's verb on the run.
  # Without this policy, whoever may create an AgentRunDecision may decide anything under any name.
  enabled: true

runtime:
  # Of the runtime in each run's pod. Its memory has to hold the agent's state.
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
    limits:
      cpu: "1"
      memory: 1Gi

workloadIdentity:
  # The only stores without a credentials Secret that the operator opens with its own identity.
  #   - namespaces: [agents]
  #     bucket: agent-runs
  #     prefix: prod                         # optional
  #     endpoint: https://s3.example.com     # optional
  allow: []
