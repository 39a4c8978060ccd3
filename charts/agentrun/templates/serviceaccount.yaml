apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "agentrun.operatorName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "agentrun.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
