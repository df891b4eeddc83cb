{{- if not (regexMatch "^[a-z][a-z0-9-]{0,51}$" .Release.Name) }}
{{- fail "the release's name must be a letter and up to 51 more letters, digits and '-'" }}
{{- end }}
{{- if not .Values.config }}
{{- fail "config must hold Flowshift's configuration; see docs/kubernetes.md" }}
{{- end }}
{{- if and .Values.files .Values.filesConfigMap }}
{{- fail "set either files or filesConfigMap, but not both" }}
{{- end }}
{{- $networks := list }}
{{- range .Values.networks }}
{{- $networks = append $networks (omit . "resource") }}
{{- end }}
apiVersion: flowshift.internal/v1alpha1
kind: FlowshiftCluster
metadata:
  name: {{ quote .Release.Name }}
spec:
  config: {{ toJson .Values.config }}
  networks: {{ toJson $networks }}
  revision: {{ toString .Values.revision | toJson }}
{{- if not .Values.filesConfigMap }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-files
data: {{ toJson .Values.files }}
{{- end }}
