{{- define "cache.fullname" -}}
{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "cache.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "cache.metadata" -}}
name: {{ include "cache.fullname" . }}
labels: {{- include "cache.labels" . | nindent 2 }}
{{- end }}
