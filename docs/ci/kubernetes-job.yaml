# A million seeds on sixteen pods. It needs an image with `zoosim` and a shell, and a
# ReadWriteMany claim named zoosim-results. When the job is complete, run this in a pod that
# mounts the claim:  zoosim merge /results/shard-*.json
apiVersion: batch/v1
kind: Job
metadata:
  name: zoosim-campaign
spec:
  completionMode: Indexed
  completions: 16
  parallelism: 16
  backoffLimit: 16
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: shard
          image: zoosim:0.1.0
          command: [sh, -c]
          # A broken guarantee (status 1) is a result, which a retry would only repeat.
          args:
            - |
              zoosim run --seeds 0..1000000 --shard "$JOB_COMPLETION_INDEX/16" --jobs 2 \
                --out /results --json > "/results/shard-$JOB_COMPLETION_INDEX.json" || test $? -eq 1
          resources:
            requests: { cpu: "2", memory: 512Mi }
            limits: { memory: 512Mi }
          volumeMounts:
            - { name: results, mountPath: /results }
      volumes:
        - name: results
          persistentVolumeClaim: { claimName: zoosim-results }
