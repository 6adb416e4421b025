apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
  namespace: shop
data:
  cluster: ${cluster_name}
  vpc: ${vpc_id}
  account: ${account_id_json} # without _json, YAML would read the ID as a number and drop its leading zero
---
apiVersion: v1
kind: Secret
metadata:
  name: shop
  namespace: shop
stringData:
  password: ${db_password_json}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  namespace: shop
spec:
  replicas: ${replicas}
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: shop
          image: example.com/shop:1.0
          envFrom:
            - configMapRef: {name: shop}
            - secretRef: {name: shop}
