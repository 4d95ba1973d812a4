# All that Fabric=gke needs. The pods of slurmctld and `tpuslice watch` run as this service account.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tpuslice
  namespace: slurm
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tpuslice
rules:
  - apiGroups: [accelerator.gke.io]
    resources: [slices]
    verbs: [create, delete, get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tpuslice
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tpuslice
subjects:
  - kind: ServiceAccount
    name: tpuslice
    namespace: slurm
