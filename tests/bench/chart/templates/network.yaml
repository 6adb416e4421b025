{{- if .Values.ingress.enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "service.metadata" (dict "root" . "annotations" .Values.ingress.annotations) | nindent 2 }}
spec:
  ingressClassName: {{ .Values.ingress.className }}
  rules:
    - host: {{ tpl .Values.ingress.host . }}
      http:
        paths:
          {{- range .Values.ingress.paths }}
          - path: {{ . }}
            pathType: Prefix
            backend: {service: {name: {{ include "service.fullname" $ }}-api, port: {name: http}}}
          {{- end }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "service.metadata" (dict "root" .) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "service.selectorLabels" . | nindent 6 }}
  ingress: [{ports: [{port: http}, {port: metrics}]}]
{{- end }}
