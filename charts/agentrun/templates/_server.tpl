{{/* The name of the server's Deployment, ServiceAccount, Service and Ingress. */}}
{{- define "agentrun.serverName" -}}
{{ .Release.Name }}-server
{{- end }}

{{/* With another name, so that nothing that selects the operator finds the server. */}}
{{- define "agentrun.serverSelectorLabels" -}}
app.kubernetes.io/name: agentrun-server
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "agentrun.serverLabels" -}}
{{ merge (include "agentrun.serverSelectorLabels" . | fromYaml) (include "agentrun.labels" . | fromYaml) | toYaml }}
{{- end }}

{{/* The JSON of AGENTRUN_SERVER_SETTINGS. */}}
{{- define "agentrun.serverSettings" -}}
{{- $url := .Values.server.url | required "server.url is needed: the address at which people reach the server" }}
{{- $settings := dict "url" $url "workloadIdentity" .Values.workloadIdentity }}
{{- with .Values.namespaces }}{{ $_ := set $settings "namespaces" . }}{{ end }}
{{- with (.Values.notifications).source }}{{ $_ := set $settings "cluster" . }}{{ end }}
{{- $given := .Values.server.oidc | default dict }}
{{- if or $given.issuer $given.clientId $given.clientSecretRef }}
  {{- $oidc := dict "scopes" (list "openid" "email" "profile") "caBundle" "" "allowHttp" false
    "usernameClaim" "email" "usernamePrefix" "oidc:" "groupsClaim" "groups" "groupsPrefix" "oidc:"
  }}
  {{- range $field, $value := omit $given "clientSecretRef" }}{{ $_ := set $oidc $field $value }}{{ end }}
  {{- include "agentrun.checkOidc" $oidc }}
  {{- $_ := set $settings "oidc" $oidc }}
{{- end }}
{{- toJson $settings }}
{{- end }}

{{/* What would otherwise show only in the log of a pod that does not start. */}}
{{- define "agentrun.checkOidc" -}}
{{- if not (and .issuer .clientId) }}
  {{- fail "server.oidc needs both issuer and clientId" }}
{{- else if not (or (hasPrefix "https://" .issuer) .allowHttp) }}
  {{- fail "server.oidc.issuer must be an https:// address" }}
{{- else if not (has "openid" .scopes) }}
  {{- fail "server.oidc.scopes must have openid" }}
{{- end }}
{{- range $field, $prefix := pick . "usernamePrefix" "groupsPrefix" }}
  {{- if or (hasPrefix "system:" $prefix) (hasPrefix $prefix "system:") }}
    {{- fail (printf "server.oidc.%s must not be empty, or be able to make a name begin with system:" $field) }}
  {{- end }}
{{- end }}
{{- end }}
