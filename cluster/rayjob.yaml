# Train and score a prepared workspace on eight GPUs, on a cluster that lasts as long as the job.
# It needs KubeRay 1.5.1 or later. Change the image, the bucket and the service account, and then:
#
#   kubectl apply -f cluster/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: aeke
spec:
  entrypoint: >-
    bash -c 'bash pipeline/retry.sh python pipeline/train.py s3://BUCKET/workspace --workers 8 &&
    bash pipeline/retry.sh python pipeline/score.py s3://BUCKET/workspace --workers 8'
  # KubeRay starts a new attempt at once. retry.sh waits for the previous attempt's lease to expire,
  # and training then resumes from the last checkpoint.
  backoffLimit: 2
  activeDeadlineSeconds: 43200
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # the head runs the driver, and no worker
      template:
        spec:
          serviceAccountName: aeke # its role needs iam-workspace-policy.json
          containers:
            - name: head
              image: &image REGISTRY/aeke:0.3.0
              resources:
                # Storage is the cache volume plus Ray's logs. Without the request, a pod can be
                # scheduled on a node whose disk is too small, and be evicted.
                requests: &head_resources { cpu: "8", memory: 64Gi, ephemeral-storage: 320Gi }
                limits: *head_resources
              volumeMounts: &mounts
                - { name: cache, mountPath: /cache }
          volumes: &volumes
            - name: cache # the graph's arrays and the embeddings; see docs/sizing.md for its size
              emptyDir: { sizeLimit: 300Gi }
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: aeke
            containers:
              - name: worker
                image: *image
                resources:
                  requests: &worker_resources
                    { cpu: "40", memory: 160Gi, ephemeral-storage: 320Gi, nvidia.com/gpu: "4" }
                  limits: *worker_resources
                volumeMounts: *mounts
            volumes: *volumes
