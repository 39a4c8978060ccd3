{{- /*
Helm never upgrades a chart's crds/ folder, so the CRDs are templates. Deleting one would delete
every object of its kind, so Helm is told to keep them.
*/}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if $crd.Error }}{{ fail (printf "%s: %s" $path $crd.Error) }}{{ end }}
{{- $keep := dict "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ mustMerge $crd (dict "metadata" $keep) | toYaml }}
{{- end }}
{{- end }}
