# Claude Code, unchanged, behind the model gateway. It goes on from its own session after it loses its pod.
# For `kubectl apply -f` or `agentrun local -f`.
apiVersion: agentrun.dev/v1alpha1
kind: ModelProvider
metadata:
  name: anthropic
spec:
  api: Anthropic
  keySecretRef: {name: anthropic, key: apiKey}
---
apiVersion: agentrun.dev/v1alpha1
kind: AgentRun
metadata:
  name: claude-code
spec:
  gateway:
    providers: [{name: anthropic}]
    maxTurns: 100
    tools:
      - {match: Read, kind: repeatable}
      - {match: Edit, kind: repeatable}
      - {match: Write, kind: repeatable}
      - {match: Bash, kind: repeatable} # True while its commands change nothing but the workspace.
  workspace:
    path: /workspace
  resumeCommand: [claude, --tools, &tools "Read,Edit,Write,Bash", --allowed-tools, *tools, --permission-mode, dontAsk,
                  --print, --continue, Carry on.]
  template:
    spec:
      containers:
        - name: agent
          image: agentrun.local/claude-code:dev
          workingDir: /workspace
          command: [claude, --tools, *tools, --allowed-tools, *tools, --permission-mode, dontAsk, --print, $(TASK)]
          env:
            - {name: TASK, value: "Append the numbers 1 to 4 to numbers.txt, a line and a command for each."}
            # The session is saved and restored together with the edits.
            - {name: CLAUDE_CONFIG_DIR, value: /workspace/.session}
            - {name: CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC, value: "1"}
            - {name: DISABLE_TELEMETRY, value: "1"}
            - {name: DISABLE_ERROR_REPORTING, value: "1"}
            - {name: DISABLE_AUTOUPDATER, value: "1"}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
