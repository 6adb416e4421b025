apiVersion: v2
name: service
description: A web service with a cache, for the benchmark
version: 1.0.0
appVersion: 1.0.0
dependencies:
  - {name: cache, version: 1.0.0, condition: cache.enabled}
