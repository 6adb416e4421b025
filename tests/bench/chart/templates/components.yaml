{{- range $name, $component := .Values.components }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "service.metadata" (dict "root" $ "suffix" $name) | nindent 2 }}
spec:
  replicas: {{ $component.replicas }}
  selector:
    matchLabels: {{- include "service.selectorLabels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $name }}
  template:
    metadata:
      labels: {{- include "service.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $name }}
      annotations:
        checksum/config: {{ include (print $.Template.BasePath "/config.yaml") $ | sha256sum }}
    spec: {{- include "service.pod" $ | nindent 6 }}
      containers:
        - name: {{ $name }}
          image: {{ include "service.image" $ }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: {{- toYaml $component.args | nindent 12 }}
          env:
            {{- range $key, $value := $component.env }}
            - {name: {{ $key }}, value: {{ tpl $value $ | quote }}}
            {{- end }}
          envFrom: [{secretRef: {name: {{ include "service.fullname" $ }}}}]
          ports:
            {{- range $port, $number := $component.ports }}
            - {name: {{ $port }}, containerPort: {{ $number }}}
            {{- end }}
          {{- range list "liveness" "readiness" }}
          {{ . }}Probe: {{- toYaml $.Values.probes | nindent 12 }}
            httpGet: {path: /{{ . }}, port: http}
          {{- end }}
          resources: {{- toYaml $component.resources | nindent 12 }}
          securityContext: {{- toYaml $.Values.securityContext | nindent 12 }}
          volumeMounts: [{name: config, mountPath: /etc/service}, {name: tmp, mountPath: /tmp}]
---
apiVersion: v1
kind: Service
metadata: {{- include "service.metadata" (dict "root" $ "suffix" $name) | nindent 2 }}
spec:
  selector: {{- include "service.selectorLabels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $name }}
  ports:
    {{- range $port, $number := $component.ports }}
    - {name: {{ $port }}, port: {{ $number }}, targetPort: {{ $port }}}
    {{- end }}
{{- end }}
