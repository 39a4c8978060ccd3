# An agent in shell that adds up the squares of 1 to 20, one a second. Delete its pod or lose its
# node, and the next attempt goes on from the last checkpoint. It needs examples/store.yaml.
apiVersion: agentrun.dev/v1alpha1
kind: AgentRun
metadata:
  name: counter
spec:
  input:
    items: 20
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
              number() { echo "$2" | sed -n "s/.*\"$1\": *\([0-9]*\).*/\1/p"; }

              input=$(agentrun input)
              state=$(agentrun state) # Empty until the first checkpoint.
              [ -n "$state" ] || state='{"item": 0, "sum": 0}'
              items=$(number items "$input")
              item=$(number item "$state")
              sum=$(number sum "$state")
              echo "attempt $AGENTRUN_ATTEMPT starts with $item of $items items done"

              while [ "$item" -lt "$items" ]; do
                item=$((item + 1))
                # Once a step is recorded, later attempts get its output without running it.
                square=$(agentrun step "square/$item" -- sh -c "sleep 1; echo $((item * item))")
                sum=$((sum + square))
                echo "{\"item\": $item, \"sum\": $sum}" | agentrun checkpoint "item-$item" >/dev/null
                echo "item $item is done, and the sum is $sum"
              done
              agentrun complete "{\"sum\": $sum}"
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
