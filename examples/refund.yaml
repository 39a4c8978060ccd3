# An agent in shell that looks up an amount, has a person approve it, and refunds it once. It has no
# pod while it waits. It needs examples/store.yaml; examples/decisions/approve.yaml answers it.
apiVersion: agentrun.dev/v1alpha1
kind: AgentRun
metadata:
  name: refund
spec:
  template:
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: busybox:1.37
          command:
            - sh
            - -euc
            - |
              trap 'exit 143' TERM # Process 1 ignores a signal that it does not trap.
              PATH=/agentrun/bin:$PATH

              # An observation: an attempt that finds it older than five minutes looks again.
              amount=$(agentrun step quote/order-17 --max-age 5m -- echo 42)

              # Another amount is another subject, and has to be approved again.
              agentrun approval refund/order-17 --subject "Refund $amount EUR for order 17" || {
                code=$?
                [ "$code" != 1 ] || agentrun fail final "the refund was rejected"
                exit "$code" # 75 while nobody has decided.
              }

              # After a crash this runs again with the same key, by which a provider knows a repeat.
              agentrun step pay/order-17 --effect idempotent --input "$amount" --uses quote/order-17 -- \
                sh -c 'echo "POST /refunds with Idempotency-Key: $AGENTRUN_IDEMPOTENCY_KEY"'
              agentrun complete "{\"refunded\": $amount}"
          resources:
            requests:
              cpu: 10m
              memory: 16Mi
            limits:
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
