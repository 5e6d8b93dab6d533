# Reads and writes on the volume claim `hidegl-data`, which all pods mount at /data.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hidegl

resources:
  - ../base

configMapGenerator:
  - name: hidegl-settings
    behavior: merge
    literals:
      - FEATURES=/data/features.zarr
      - LABELS=/data/labels.csv
      - OUTPUT=/data/result.zarr
      - MODEL=/data/model.zarr

patches:
  - path: mount.yaml
    target:
      kind: Deployment|Job
