image: example.com/cache
replicas: 0
port: 6379
settings: {maxmemory: 100mb, maxmemory-policy: allkeys-lru, appendonly: "no", tcp-keepalive: 300}
resources: {requests: {cpu: 50m, memory: 128Mi}}
