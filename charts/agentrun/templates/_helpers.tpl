{{/* The name of the Deployment, its ServiceAccount and its role. */}}
{{- define "agentrun.operatorName" -}}
{{ .Release.Name }}-operator
{{- end }}

{{- define "agentrun.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag }}
{{- end }}

{{- define "agentrun.selectorLabels" -}}
app.kubernetes.io/name: agentrun
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "agentrun.labels" -}}
{{ include "agentrun.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The JSON of AGENTRUN_SETTINGS. Quantities are strings there, also where YAML had `cpu: 1`. */}}
{{- define "agentrun.settings" -}}
{{- $resources := dict }}
{{- range $kind, $quantities := .Values.runtime.resources }}
  {{- $strings := dict }}
  {{- range $name, $quantity := $quantities }}
    {{- $_ := set $strings $name (toJson $quantity | trimAll "\"") }}
  {{- end }}
  {{- $_ := set $resources $kind $strings }}
{{- end }}
{{- $runtime := dict "image" (include "agentrun.image" .) "imagePullPolicy" .Values.image.pullPolicy "resources" $resources }}
{{- dict "runtime" $runtime "workloadIdentity" .Values.workloadIdentity | toJson }}
{{- end }}
