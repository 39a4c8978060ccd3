# Approves what examples/refund.yaml asks. Fill in the two placeholders, then `kubectl create` it.
apiVersion: agentrun.dev/v1alpha1
kind: AgentRunDecision
metadata:
  generateName: approve-refund-
spec:
  runRef:
    name: refund
  action: Approve
  request: "REQUEST_ID" # kubectl get agentrun refund -o jsonpath='{.status.pending[0].id}'
  by: "USER_NAME" # kubectl auth whoami -o jsonpath='{.status.userInfo.username}'
  comment: The customer sent the parcel back.
