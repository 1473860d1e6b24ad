# `filmgate serve` as a KServe predictor, which answers KServe's V1 protocol and follows the registry.
# KServe's own TensorFlow runtime can serve gs://BUCKET/registry/serving, but copies it once, at the pod's start.
# Replace IMAGE and BUCKET. The service account and the token's Secret are those of serve.yaml.
# There is no preStop hook here: Knative refuses one, and drains the pod itself.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: filmgate # the name in /v1/models/filmgate:predict
spec:
  predictor:
    serviceAccountName: filmgate-serve
    minReplicas: 1
    timeout: 130
    containers:
      - name: kserve-container
        image: IMAGE
        command: [filmgate, serve, --model, "gs://BUCKET/registry", --host, 0.0.0.0, --poll, "10"]
        env:
          - name: FILMGATE_SERVE_TOKEN
            valueFrom:
              secretKeyRef: {name: filmgate-serve, key: token}
          - {name: HOME, value: /tmp} # for the encoders' weights
        ports:
          - {containerPort: 8080, protocol: TCP}
        resources:
          requests: {cpu: "2", memory: 4Gi}
          limits: {cpu: "2", memory: 4Gi}
        readinessProbe:
          httpGet: {path: /healthz, port: 8080}
