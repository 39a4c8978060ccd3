{{- $programs := dict "operator" (list "agentrun.servingRules" "agentrun.clusterRules") }}
{{- if (.Values.server).enabled }}
  {{- $_ := set $programs "server" (list "agentrun.serverRules" "agentrun.serverClusterRules") }}
{{- end }}

{{- /*
The names of Roles leave out the release's, so that Helm refuses a second release that would serve
the same namespace, or share the leader's Lease.
*/}}
{{- $roles := list }}
{{- if .Values.namespaces }}
  {{- $home := include "agentrun.homeRules" . }}
  {{- $roles = append $roles (dict "of" "operator" "name" "agentrun-operator-home" "namespace" .Release.Namespace "rules" $home) }}
{{- end }}
{{- range $program, $rules := $programs }}
  {{- $serving := include (first $rules) $ }}
  {{- $cluster := include (last $rules) $ }}
  {{- range $.Values.namespaces }}
    {{- $roles = append $roles (dict "of" $program "name" (print "agentrun-" $program) "namespace" . "rules" $serving) }}
  {{- else }}
    {{- $cluster = printf "%s\n%s" $serving $cluster }}
  {{- end }}
  {{- $name := printf "%s-%s" (include "agentrun.clusterPrefix" $) $program }}
  {{- $roles = append $roles (dict "of" $program "name" $name "rules" $cluster) }}
{{- end }}

{{- range $roles }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := set (pick . "name" "namespace") "labels" (include "agentrun.labels" $ | fromYaml) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include (printf "agentrun.%sName" .of) $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
