apiVersion: v1
kind: ConfigMap
metadata: {{- include "service.metadata" (dict "root" .) | nindent 2 }}
data:
  config.yaml: | {{- tpl (toYaml .Values.config) . | nindent 4 }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "service.metadata" (dict "root" .) | nindent 2 }}
data:
  {{- range $key, $value := .Values.credentials }}
  {{ upper $key }}: {{ required (print "credentials." $key " is required") $value | b64enc }}
  {{- end }}
