{{/* What the operator's and the server's pods share, from a dict with Values, affinity and selector. */}}
{{- define "agentrun.podFields" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
affinity:
  {{- if .affinity }}
  {{- toYaml .affinity | nindent 2 }}
  {{- else }}
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- .selector | nindent 14 }}
  {{- end }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
{{- if get $.Values $field }}
{{ pick $.Values $field | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* What their containers share, from a dict with port and resources. */}}
{{- define "agentrun.containerFields" -}}
livenessProbe:
  httpGet:
    path: /healthz
    port: {{ .port }}
  periodSeconds: 10
  timeoutSeconds: 5
readinessProbe:
  httpGet:
    path: /readyz
    port: {{ .port }}
  periodSeconds: 3
  timeoutSeconds: 3
{{- with .resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* The chart's Deployments, for the objects of which each has one. */}}
{{- define "agentrun.workloads" -}}
- metadata:
    name: {{ include "agentrun.operatorName" . }}
    namespace: {{ .Release.Namespace | quote }}
    labels: {{ include "agentrun.labels" . | fromYaml | toJson }}
  selector: {{ include "agentrun.selectorLabels" . | fromYaml | toJson }}
  port: 8081
  from: {{ toJson (.Values.networkPolicy).metricsFrom }}
{{- if (.Values.server).enabled }}
- metadata:
    name: {{ include "agentrun.serverName" . }}
    namespace: {{ .Release.Namespace | quote }}
    labels: {{ include "agentrun.serverLabels" . | fromYaml | toJson }}
  selector: {{ include "agentrun.serverSelectorLabels" . | fromYaml | toJson }}
  port: 8080
  from: {{ toJson (.Values.networkPolicy).serverFrom }}
{{- end }}
{{- end }}
