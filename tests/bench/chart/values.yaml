nameOverride: ""
commonLabels: {}
commonAnnotations: {}
image: {registry: example.com, repository: shop/service, tag: "", pullPolicy: IfNotPresent, pullSecrets: []}
serviceAccount: {create: true, annotations: {}}
rbac:
  create: true
  rules:
    - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
podSecurityContext: {runAsNonRoot: true, runAsUser: 1001, fsGroup: 1001, seccompProfile: {type: RuntimeDefault}}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
config:
  log: {level: info, format: json}
  server: {port: 8080, readTimeout: 30s, writeTimeout: 30s, shutdownTimeout: 10s}
  cache: {address: '{{ .Release.Name }}-cache:6379', ttl: 5m}
  tracing: {enabled: false, endpoint: "http://collector.observability:4317", sampleRatio: 0.1}
  features: {search: true, recommendations: false, reviews: true}
credentials: {username: service, password: only-for-the-benchmark}
# The components have no replicas, so that the lab runs no pods.
components:
  api:
    replicas: 0
    args: [serve, --config=/etc/service/config.yaml]
    ports: {http: 8080, metrics: 9090}
    env: {GOMAXPROCS: "2", ROLE: api}
    resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 256Mi}}
  worker:
    replicas: 0
    args: [work, --config=/etc/service/config.yaml]
    ports: {http: 8080, metrics: 9090}
    env: {ROLE: worker, QUEUE: default}
    resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 128Mi}}
probes: {initialDelaySeconds: 5, periodSeconds: 10, timeoutSeconds: 3, failureThreshold: 3}
ingress:
  enabled: true
  className: nginx
  host: '{{ .Release.Name }}.example.com'
  paths: [/, /api, /static]
  annotations: {nginx.ingress.kubernetes.io/proxy-body-size: 8m}
networkPolicy: {enabled: true}
cleanup: {enabled: true, schedule: "0 3 * * *"}
cache: {enabled: true}
