# Where the runs of this namespace keep their journals. Put in your own keys, bucket and endpoint.
apiVersion: v1
kind: Secret
metadata:
  name: s3
stringData:
  AWS_ACCESS_KEY_ID: example-access-key
  AWS_SECRET_ACCESS_KEY: example-secret-key
---
apiVersion: agentrun.dev/v1alpha1
kind: CheckpointStore
metadata:
  name: default # A run uses the store of this name unless it names another.
spec:
  s3:
    bucket: agent-runs
    region: us-east-1
    endpoint: http://s3:9000 # For AWS, leave out this line and the next.
    forcePathStyle: true
    createBucket: true
    credentialsSecretRef:
      name: s3
