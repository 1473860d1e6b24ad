# `filmgate serve`, following a registry in a bucket. Replace IMAGE and BUCKET, and make the token:
#   kubectl create secret generic filmgate-serve --from-literal=token="$(openssl rand -hex 24)"
apiVersion: v1
kind: ServiceAccount
metadata:
  name: filmgate-serve # it needs roles/storage.objectViewer on the bucket, and no more
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: filmgate-serve
spec:
  replicas: 2
  selector:
    matchLabels: {app: filmgate-serve}
  template:
    metadata:
      labels: {app: filmgate-serve}
    spec:
      serviceAccountName: filmgate-serve
      terminationGracePeriodSeconds: 140 # the preStop hook, then a request of up to 120 s
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: serve
          image: IMAGE
          command: [filmgate, serve, --model, "gs://BUCKET/registry", --host, 0.0.0.0, --poll, "10"]
          env:
            - name: FILMGATE_SERVE_TOKEN
              valueFrom:
                secretKeyRef: {name: filmgate-serve, key: token}
            - {name: HOME, value: /tmp} # for the encoders' weights
          ports:
            - {name: http, containerPort: 8080}
          # Two models are in memory while one takes over.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          # A Service goes on sending requests for some seconds after a pod is told to stop.
          lifecycle:
            preStop:
              exec: {command: [sleep, "10"]}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: filmgate-serve
spec:
  selector: {app: filmgate-serve}
  ports:
    - {name: http, port: 80, targetPort: http}
