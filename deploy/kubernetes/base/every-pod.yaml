# What the scheduler, the workers and the job share: the image, the keys and the restricted profile.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-pod
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hidegl
          image: hidegl-dask
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          envFrom:
            - configMapRef: {name: hidegl-settings}
            - secretRef: {name: hidegl-credentials, optional: true}
          env:
            - name: DASK_SCHEDULER_ADDRESS  # Not in settings.env: the Dask operator would put a tcp:// one here.
              value: tls://hidegl-scheduler:8786
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: keys
          secret: {secretName: hidegl-tls, defaultMode: 0440}
        - name: scratch
          emptyDir: {}  # On the node's disk, within the container's ephemeral-storage limit.
