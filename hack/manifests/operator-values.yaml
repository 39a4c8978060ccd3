# The chart's values on the test cluster. Faults are aimed at the other nodes.
nodeSelector:
  kubernetes.io/hostname: n1
env:
  - name: AWS_EC2_METADATA_DISABLED
    value: "true"
