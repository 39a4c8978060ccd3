{{/* The operator's OpenTelemetry variables. It hands them on to runtimes, except for the headers. */}}
{{- define "agentrun.tracingEnv" -}}
{{- $tracing := .Values.tracing | default dict }}
{{- if $tracing.endpoint -}}
- name: OTEL_EXPORTER_OTLP_ENDPOINT
  value: {{ $tracing.endpoint | replace "$" "$$" | quote }}
- name: OTEL_EXPORTER_OTLP_PROTOCOL
  value: http/protobuf
- name: OTEL_TRACES_SAMPLER
  value: parentbased_traceidratio
- name: OTEL_TRACES_SAMPLER_ARG
  value: {{ dig "sampleRatio" 1 $tracing | quote }}
{{- if $tracing.captureContent }}
- name: OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT
  value: "true"
{{- end }}
{{- with include "agentrun.tracingHeaders" . }}
- {{ . | indent 2 | trim }}
{{- end }}
{{- end }}
{{- end }}

{{/* The variable with the collector's headers, if there are any. */}}
{{- define "agentrun.tracingHeaders" -}}
{{- if and (.Values.tracing).endpoint .Values.tracing.headersSecretRef -}}
name: OTEL_EXPORTER_OTLP_HEADERS
valueFrom:
  secretKeyRef: {{ toJson .Values.tracing.headersSecretRef }}
{{- end }}
{{- end }}
