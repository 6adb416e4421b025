{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "service.metadata" (dict "root" . "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
{{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "service.metadata" (dict "root" .) | nindent 2 }}
rules: {{- toYaml .Values.rbac.rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "service.metadata" (dict "root" .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "service.fullname" . }}}
subjects: [{kind: ServiceAccount, name: {{ include "service.fullname" . }}, namespace: {{ .Release.Namespace }}}]
{{- end }}
