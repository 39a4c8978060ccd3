# For `kubectl apply -f` after ../refund-agent/service.yaml, or for `agentrun local -f` in the checkout's root.
apiVersion: agentrun.dev/v1alpha1
kind: AgentRun
metadata:
  name: openai-agents-agent
spec:
  input:
    task: Refund order-17.
  backoff: {initial: 2s, max: 1m}
  outputs:
    required: [answer]
  template:
    spec:
      containers:
        - name: agent
          image: agentrun.local/examples:dev # Built from examples/Dockerfile.
          command: [python, examples/openai-agents-agent/agent.py]
          envFrom:
            - configMapRef: {name: refund-agent, optional: true} # From that service.yaml.
            - secretRef: {name: model, optional: true} # OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL.
          resources:
            requests: {cpu: 50m, memory: 192Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
