{{- if .Values.cleanup.enabled }}
apiVersion: {{ ternary "batch/v1" "batch/v1beta1" (semverCompare ">=1.21-0" .Capabilities.KubeVersion.Version) }}
kind: CronJob
metadata: {{- include "service.metadata" (dict "root" . "suffix" "cleanup") | nindent 2 }}
spec:
  schedule: {{ .Values.cleanup.schedule | quote }}
  jobTemplate:
    spec:
      template:
        spec: {{- include "service.pod" . | nindent 10 }}
          restartPolicy: Never
          containers:
            - {name: cleanup, image: {{ include "service.image" . | quote }}, args: [clean]}
{{- end }}
