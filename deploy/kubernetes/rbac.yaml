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
    resources: [nodes, pods, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # To fail a Job whose pod is cancelled or has reached its walltime.
  - apiGroups: [batch]
    resources: [jobs]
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
---
# The Lease by which replicas elect a leader. `engine.lease_namespace` must name this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: slotwise
  namespace: slotwise
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slotwise
  namespace: slotwise
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: slotwise
subjects:
  - kind: ServiceAccount
    name: slotwise
    namespace: slotwise
