# The least that makes a kube-apiserver store Slices. `--slice-crd` takes Google's own instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: slices.accelerator.gke.io
spec:
  group: accelerator.gke.io
  scope: Cluster
  names: {kind: Slice, plural: slices}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [type, topology, partitionIds]
              properties:
                type: {type: string, enum: [tpu7x, v6e]}
                topology: {type: string}
                partitionIds: {type: array, minItems: 1, items: {type: string}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
