# A scheduler, its workers and one run of `hidegl label`. Apply ../volume or ../s3, which add the data.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hidegl

resources:
  - scheduler.yaml
  - workers.yaml
  - job.yaml
  - network-policy.yaml

images:
  - name: hidegl-dask
    newName: hidegl-dask  # Put your registry in front.
    newTag: 0.3.0

labels:
  - pairs:
      app.kubernetes.io/name: hidegl
    includeSelectors: true

configMapGenerator:
  - name: hidegl-settings
    envs: [settings.env]

patches:
  - path: every-pod.yaml
    target:
      kind: Deployment|Job
