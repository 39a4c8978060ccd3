{{- if and (.Values.server).enabled (.Values.server.ingress).enabled }}
{{- $ingress := .Values.server.ingress }}
{{- $url := .Values.server.url | default "" | lower | urlParse }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "agentrun.serverName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "agentrun.serverLabels" . | nindent 4 }}
  {{- with $ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if eq $url.scheme "https" }}
  tls:
    - hosts: [{{ quote $url.hostname }}]
      {{- with $ingress.tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  {{- else if $ingress.tlsSecretName }}
    {{- fail "server.ingress.tlsSecretName needs a server.url that begins with https://" }}
  {{- end }}
  rules:
    - host: {{ quote $url.hostname }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "agentrun.serverName" . }}
                port:
                  name: http
{{- end }}
