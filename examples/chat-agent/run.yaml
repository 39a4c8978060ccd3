# For `kubectl apply -f`, or for `agentrun local -f` in the root of the checkout.
apiVersion: agentrun.dev/v1alpha1
kind: AgentRun
metadata:
  name: chat-agent
spec:
  linger: 2m # The pod stays this long after a reply, and the next message after that brings a new one.
  budget:
    usage: {tokens: 2000000}
  backoff: {initial: 2s, max: 1m}
  template:
    spec:
      containers:
        - name: agent
          image: agentrun.local/examples:dev # Built from examples/Dockerfile.
          command: [python, examples/chat-agent/agent.py]
          envFrom:
            - secretRef: {name: model, optional: true} # OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL.
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
