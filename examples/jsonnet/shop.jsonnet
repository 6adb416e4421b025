local markers = import 'markers.libsonnet';

// The tags here are only initial values. After the first update, Flux selects them.
local web = {
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web', namespace: 'shop' },
  spec: {
    replicas: 2,
    selector: { matchLabels: { app: 'web' } },
    template: {
      metadata: { labels: { app: 'web' } },
      spec: { containers: [{ name: 'app', image: 'ghcr.io/stefanprodan/podinfo:6.0.0' }] },
    },
  },
} + markers({ 'spec.template.spec.containers[name=app].image': 'flux-system:podinfo' });

local api = {
  apiVersion: 'helm.toolkit.fluxcd.io/v2',
  kind: 'HelmRelease',
  metadata: { name: 'api', namespace: 'shop' },
  spec: {
    interval: '1h',
    chart: { spec: { chart: 'podinfo', sourceRef: { kind: 'HelmRepository', name: 'podinfo' } } },
    values: { image: { repository: 'ghcr.io/stefanprodan/podinfo', tag: '6.0.0' } },
  },
} + markers({ 'spec.values.image.tag': 'flux-system:podinfo:tag' });

[web, api]
