# All that slotwise may do in a cluster.
apiVersion: v1
kind: Namespace
metadata:
  name: slotwise
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: slotwise
  namespace: slotwise
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slotwise
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slotwise
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slotwise
subjects:
  - kind: ServiceAccount
    name: slotwise
    namespace: slotwise
