{{/* What the operator may do in each namespace that it serves. */}}
{{- define "agentrun.servingRules" -}}
# Watches runs. It patches one only to add or remove its finalizer.
- apiGroups: [agentrun.dev]
  resources: [agentruns]
  verbs: [get, list, watch, patch]
# Creates children, and the run of a schedule's tick. Deletes one that its ttlAfterFinished or its schedule says to.
- apiGroups: [agentrun.dev]
  resources: [agentruns]
  verbs: [create, delete]
# Watches schedules, and reads one afresh before it acts on it.
- apiGroups: [agentrun.dev]
  resources: [cronagentruns]
  verbs: [get, list, watch]
# Reports a schedule's ticks, or why it cannot be read.
- apiGroups: [agentrun.dev]
  resources: [cronagentruns/status]
  verbs: [update, patch]
# Watches the caps on queues.
- apiGroups: [agentrun.dev]
  resources: [agentrunqueues]
  verbs: [list, watch]
# Watches decisions, to apply them to their runs. It cannot make one.
- apiGroups: [agentrun.dev]
  resources: [agentrundecisions]
  verbs: [get, list, watch]
# Says whether a decision was applied, or why it was refused.
- apiGroups: [agentrun.dev]
  resources: [agentrundecisions/status]
  verbs: [update]
# Watches stores, to probe them and to open runs' journals.
- apiGroups: [agentrun.dev]
  resources: [checkpointstores]
  verbs: [list, watch]
# Watches model providers to check them, and reads a run's before each of its pods.
- apiGroups: [agentrun.dev]
  resources: [modelproviders]
  verbs: [get, list, watch]
# Reports a run's progress, and the result of a store's probe or a provider's check.
- apiGroups: [agentrun.dev]
  resources: [agentruns/status, checkpointstores/status, modelproviders/status]
  verbs: [update]
# Says in the status of a run that cannot be read why that is, and leaves the rest as it is.
- apiGroups: [agentrun.dev]
  resources: [agentruns/status]
  verbs: [patch]
# Starts and ends attempts. It watches only the pods that carry its label.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, create, delete]
# Reads the PodTemplate that a run's templateRef names.
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [get]
# Quotes the last lines of a failed attempt in the run's status, and passes the right on to runtimes.
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
# A run's Lease shows whether its attempt is alive. Others hold the places in a queue.
# Kubernetes asks for delete before it lets a recreated run become the owner of its old Lease.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
# Each run gets a ServiceAccount for its sidecar. Deleting it revokes its token.
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get, create, delete]
# Lets that ServiceAccount get and update the run's Lease and read its own pods' logs, and nothing else.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [create]
# Creates the Secret for that ServiceAccount's token, which is mounted in the sidecar alone.
# Reads that Secret and the keys of stores and providers by name; it never lists or watches Secrets.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create]
# Reads the CA bundles of stores and providers.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get]
# Learns whether the kubelet stopped an agent that has a probe of its own and exited with 0.
- apiGroups: [""]
  resources: [events]
  verbs: [list]
# Records Events on runs, schedules, stores and providers.
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- end }}

{{/* What it may do in its own namespace. */}}
{{- define "agentrun.homeRules" -}}
# Elects the leading replica. RBAC cannot limit a creation to one name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [agentrun-operator]
  verbs: [get, update]
{{- $secrets := list }}
{{- range (.Values.notifications).endpoints }}
  {{- $secrets = concat $secrets (list (.urlSecretRef).name (.signingSecretRef).name) }}
{{- end }}
{{- with $secrets | compact | uniq }}
# Reads the URLs and signing keys of notification endpoints.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ toJson . }}
  verbs: [get]
{{- end }}
{{- end }}

{{/* What it may do outside namespaces. */}}
{{- define "agentrun.clusterRules" -}}
# Tells a slow image pull from a dead node, for a pod that has no Lease to renew yet.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get]
{{- end }}

{{/* What the server may do in each namespace that it serves. It asks first whether the person may. */}}
{{- define "agentrun.serverRules" -}}
# Shows and submits runs. It patches one to suspend it, or to change its budget.
- apiGroups: [agentrun.dev]
  resources: [agentruns]
  verbs: [get, list, watch, create, patch]
# Shows and triggers schedules. It patches one to suspend it.
- apiGroups: [agentrun.dev]
  resources: [cronagentruns]
  verbs: [get, list, patch]
# Sends a person's decision, and waits for its outcome.
- apiGroups: [agentrun.dev]
  resources: [agentrundecisions]
  verbs: [get, create]
# Opens journals, and lists past runs.
- apiGroups: [agentrun.dev]
  resources: [checkpointstores]
  verbs: [get, list]
# Reads the keys and CA bundles of stores by name.
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get]
{{- end }}

{{/* What it may do outside namespaces. It cannot impersonate. */}}
{{- define "agentrun.serverClusterRules" -}}
# Learns whose a Kubernetes token is.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
# Learns what a person may do.
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}
