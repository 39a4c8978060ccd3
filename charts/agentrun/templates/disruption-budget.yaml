{{- if dig "podDisruptionBudget" "enabled" true .Values.AsMap }}
{{- range include "agentrun.workloads" . | fromYamlArray }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- toYaml .metadata | nindent 2 }}
spec:
  # Unlike minAvailable, these let a drain evict an only replica, or a broken one.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- toYaml .selector | nindent 6 }}
{{- end }}
{{- end }}
