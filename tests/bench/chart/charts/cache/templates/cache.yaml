apiVersion: v1
kind: ConfigMap
metadata: {{- include "cache.metadata" . | nindent 2 }}
data:
  cache.conf: |
    {{- range $key, $value := .Values.settings }}
    {{ $key }} {{ $value }}
    {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "cache.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "cache.labels" . | nindent 4 }}
  ports: [{name: cache, port: {{ .Values.port }}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "cache.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "cache.fullname" . }}
  selector:
    matchLabels: {{- include "cache.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "cache.labels" . | nindent 8 }}
    spec:
      containers:
        - name: cache
          image: {{ .Values.image }}:{{ .Chart.AppVersion }}
          ports: [{name: cache, containerPort: {{ .Values.port }}}]
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts: [{name: config, mountPath: /etc/cache}]
      volumes: [{name: config, configMap: {name: {{ include "cache.fullname" . }}}}]
