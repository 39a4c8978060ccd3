# For `kubectl apply -f` after service.yaml, or for `agentrun local --provider openai -f` in the root of
# the checkout, which takes the provider's address from $OPENAI_BASE_URL.
apiVersion: agentrun.dev/v1alpha1
kind: ModelProvider
metadata:
  name: openai
spec:
  api: OpenAI
  url: http://shop:8083/v1 # The stand-in of service.yaml. For OpenAI itself, replace this line with:
  # keySecretRef: {name: openai, key: apiKey}
  prices: # US dollars for a million tokens.
    stand-in: {input: 1.25, output: 10}
---
apiVersion: agentrun.dev/v1alpha1
kind: AgentRun
metadata:
  name: gateway
spec:
  gateway:
    providers: [{name: openai}]
    resume: true
    maxTurns: 10
    tools:
      - {match: lookup, kind: repeatable}
      - {match: refund, kind: once, approval: true}
  budget:
    usage: {costUsd: 0.25}
  backoff: {initial: 2s, max: 1m}
  template:
    spec:
      containers:
        - name: agent
          image: agentrun.local/examples:dev # Built from examples/Dockerfile.
          command: [python, examples/gateway/agent.py]
          envFrom:
            - configMapRef: {name: gateway, optional: true} # From service.yaml.
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
