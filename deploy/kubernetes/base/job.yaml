apiVersion: batch/v1
kind: Job
metadata:
  name: hidegl-label
spec:
  backoffLimit: 3  # Each attempt resumes from the checkpoint in $(MODEL).
  podFailurePolicy:
    rules:
      - action: Ignore  # Pre-emption uses up no attempt.
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
  template:
    metadata:
      labels: {app.kubernetes.io/component: job}
    spec:
      restartPolicy: Never
      containers:
        - name: hidegl
          command: [hidegl, label]
          args:
            - $(FEATURES)
            - $(LABELS)
            - --output=$(OUTPUT)
            - --model=$(MODEL)
            - --scheduler=$(DASK_SCHEDULER_ADDRESS)
          resources:
            requests: {cpu: "1", memory: 4Gi, ephemeral-storage: 1Gi}
            limits: {memory: 4Gi, ephemeral-storage: 10Gi}
