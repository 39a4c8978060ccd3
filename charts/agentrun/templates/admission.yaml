{{- /*
The policy covers every namespace, also for a limited release. Otherwise a forged decision could
lie in a namespace until the operator is told to serve it. Each release's policy has a veto,
so each must know every release's server.
*/}}
{{- $servers := list }}
{{- if (.Values.server).enabled }}
  {{- $servers = list (printf "system:serviceaccount:%s:%s" .Release.Namespace (include "agentrun.serverName" .)) }}
{{- end }}
{{- range .Values.admission.otherServers }}
  {{- $servers = append $servers (printf "system:serviceaccount:%s:%s" .namespace .serviceAccount) }}
{{- end }}
{{- if .Values.admission.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "agentrun.clusterPrefix" . }}-decisions
  labels:
    {{- include "agentrun.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # A decision's spec is immutable, so its creation is all there is to check.
    resourceRules:
      - apiGroups: [agentrun.dev]
        apiVersions: ["*"]
        resources: [agentrundecisions]
        operations: [CREATE]
  {{- with $servers }}
  # A server names the person who has asked it, after it has checked that person's verb.
  matchConditions:
    - name: not-a-server
      expression: {{ printf "!(request.userInfo.username in %s)" (toJson .) | quote }}
  {{- end }}
  variables:
    # An action that is not listed is an error, and so is refused.
    - name: verb
      expression: >-
        {'Approve': 'approve', 'Reject': 'approve', 'Signal': 'signal',
        'MarkApplied': 'resolve', 'MarkNotApplied': 'resolve',
        'Retry': 'retry', 'Rewind': 'rewind', 'Cancel': 'cancel'}[string(object.spec.action)]
  validations:
    - expression: has(object.spec.by) && object.spec.by == request.userInfo.username
      reason: Forbidden
      message: spec.by must be your own user name, which `kubectl auth whoami` shows
      messageExpression: >-
        'spec.by must be your own user name, ' + request.userInfo.username
    - expression: >-
        authorizer.group('agentrun.dev').resource('agentruns').namespace(request.namespace)
        .name(object.spec.runRef.name).check(variables.verb).allowed()
      reason: Forbidden
      message: you lack the verb on the AgentRun that this action needs
      messageExpression: >-
        string(object.spec.action) + ' needs the verb "' + string(variables.verb) + '" on the AgentRun '
        + request.namespace + '/' + string(object.spec.runRef.name) + ', which '
        + request.userInfo.username + ' does not have'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "agentrun.clusterPrefix" . }}-decisions
  labels:
    {{- include "agentrun.labels" . | nindent 4 }}
spec:
  policyName: {{ include "agentrun.clusterPrefix" . }}-decisions
  validationActions: [Deny]
---
# A fork holds all that its source's journal does. A run id names no object, so the right is to the whole namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "agentrun.clusterPrefix" . }}-forks
  labels:
    {{- include "agentrun.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [agentrun.dev]
        apiVersions: ["*"]
        resources: [agentruns]
        operations: [CREATE]
  matchConditions:
    - name: is-a-fork
      expression: has(object.spec.forkFrom)
    {{- with $servers }}
    - name: not-a-server
      expression: {{ printf "!(request.userInfo.username in %s)" (toJson .) | quote }}
    {{- end }}
  validations:
    - expression: >-
        authorizer.group('agentrun.dev').resource('agentruns').namespace(request.namespace).check('inspect').allowed()
      reason: Forbidden
      message: spec.forkFrom needs the verb "inspect" on the AgentRuns of the namespace
      messageExpression: >-
        'spec.forkFrom needs the verb "inspect" on the AgentRuns of the namespace ' + request.namespace
        + ', which ' + request.userInfo.username + ' does not have'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "agentrun.clusterPrefix" . }}-forks
  labels:
    {{- include "agentrun.labels" . | nindent 4 }}
spec:
  policyName: {{ include "agentrun.clusterPrefix" . }}-forks
  validationActions: [Deny]
---
# The CRD's own rules cannot read spec.input, as it has no type.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "agentrun.clusterPrefix" . }}-inputs
  labels:
    {{- include "agentrun.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [agentrun.dev]
        apiVersions: ["*"]
        resources: [agentruns]
        operations: [UPDATE]
  matchConditions:
    - name: finished
      expression: >-
        has(oldObject.status) && has(oldObject.status.phase)
        && oldObject.status.phase in ['Succeeded', 'Failed', 'Cancelled']
  validations:
    - expression: >-
        has(object.spec.input) == has(oldObject.spec.input)
        && (!has(object.spec.input) || object.spec.input == oldObject.spec.input)
      message: >-
        InputConflict: the run has finished with another input, and an edit of spec.input does not run it
        again. Create a run with another name and runId
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "agentrun.clusterPrefix" . }}-inputs
  labels:
    {{- include "agentrun.labels" . | nindent 4 }}
spec:
  policyName: {{ include "agentrun.clusterPrefix" . }}-inputs
  validationActions: [Deny]
{{- end }}
