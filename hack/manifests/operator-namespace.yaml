apiVersion: v1
kind: Namespace
metadata:
  name: agentrun-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
