# For `kubectl apply -f` after ../refund-agent/service.yaml, or for `agentrun local -f` in the checkout's root.
apiVersion: agentrun.dev/v1alpha1
kind: AgentRun
metadata:
  name: vercel-ai-agent
spec:
  input:
    task: The parcel of order-17 was lost. Refund it.
  backoff: {initial: 2s, max: 1m}
  outputs:
    required: [answer]
  template:
    spec:
      containers:
        - name: agent
          image: agentrun.local/vercel-ai-agent:dev # Built from the Dockerfile beside this.
          command: [node, examples/vercel-ai-agent/agent.ts]
          envFrom:
            - configMapRef: {name: refund-agent, optional: true} # PAYMENTS_URL.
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
