# Reads and writes on S3. The AWS_* variables come from the Secret `hidegl-credentials`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hidegl

resources:
  - ../base

configMapGenerator:
  - name: hidegl-settings
    behavior: merge
    literals:
      # No bucket can have this name, so an unedited run reaches nobody else's.
      - FEATURES=s3://YOUR_BUCKET/features.zarr
      - LABELS=s3://YOUR_BUCKET/labels.csv
      - OUTPUT=s3://YOUR_BUCKET/result.zarr
      - MODEL=s3://YOUR_BUCKET/model.zarr
