param image string

// The agent supplies these three parameters, which differ between environments.
param environmentId string
param replicas int = 1
@secure()
param apiKey string

param location string = resourceGroup().location

resource shop 'Microsoft.App/containerApps@2024-03-01' = {
  name: 'shop'
  location: location
  properties: {
    environmentId: environmentId
    configuration: {
      ingress: { external: true, targetPort: 8080 }
      secrets: [{ name: 'api-key', value: apiKey }]
    }
    template: {
      containers: [
        {
          name: 'shop'
          image: image
          env: [{ name: 'API_KEY', secretRef: 'api-key' }]
        }
      ]
      scale: { minReplicas: replicas }
    }
  }
}
