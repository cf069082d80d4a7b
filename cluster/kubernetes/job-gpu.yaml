# An estimate on GPU workers, for the Dask Kubernetes operator. Change the image, the claim `lake` and the arguments.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: osls-gpu
spec:
  job:
    spec:
      restartPolicy: Never  # bad input and alerts have exit codes too, and must not run again
      containers:
        - name: osls
          image: &image osls-dask:gpu
          # The operator sets DASK_SCHEDULER_ADDRESS.
          args: [osls, estimate, /lake/model.osls, /lake/target, --output=/lake/shares.json, --device=gpu]
          env:
            - name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT  # the scheduler's pod may start after this one
              value: 600s
            - name: OSLS_WAIT_SECONDS  # and the workers may wait for new nodes
              value: "1800"
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          volumeMounts: &mounts
            - {name: lake, mountPath: /lake}
      securityContext: &user {runAsNonRoot: true}
      volumes: &volumes
        - name: lake
          persistentVolumeClaim: {claimName: lake}  # ReadWriteMany, and open to user 1000
  cluster:
    spec:
      worker:
        replicas: 2
        spec:
          containers:
            - name: worker
              image: *image
              # One GPU a pod, which four processes share, since a solve holds its process's GIL.
              args: [dask, worker, --name=$(DASK_WORKER_NAME), --nworkers=4, --nthreads=2, --memory-limit=4GiB, --no-dashboard]
              resources:
                requests: {cpu: "8", memory: 16Gi}
                limits: {memory: 16Gi, nvidia.com/gpu: "1"}
              volumeMounts: *mounts
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          securityContext: *user
          volumes: *volumes
      scheduler:
        spec:
          containers:
            - name: scheduler
              image: *image
              args: [dask, scheduler, --port=8786, "--dashboard-address=:8787"]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
                periodSeconds: 2
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 2Gi}
          securityContext: *user
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: osls-gpu  # the job's name
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
