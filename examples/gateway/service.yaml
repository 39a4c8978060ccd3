# service.py on a cluster, and the ConfigMap that tells run.yaml where it is.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gateway
data:
  SHOP_URL: http://shop:8083
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports: [{port: 8083}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      containers:
        - name: service
          image: agentrun.local/examples:dev
          command: [python, examples/gateway/service.py, --host, 0.0.0.0]
          readinessProbe:
            tcpSocket: {port: 8083}
            periodSeconds: 1
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
