# Lets the train step run its workers as a Job. It is needed only where train.workers is above 1.
#
#   kubectl apply --namespace NAMESPACE --filename deploy/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: filmgate-train
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, patch, deletecollection]
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: filmgate-train
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: filmgate-train
subjects:
  # The account that runs the steps: this in standalone Kubeflow Pipelines, default-editor in a Kubeflow profile.
  - kind: ServiceAccount
    name: pipeline-runner
