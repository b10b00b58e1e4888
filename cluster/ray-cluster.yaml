# A head and two nodes of four GPUs, on AWS. Set the image and the region, and create two roles,
# each with an instance profile of the same name:
#
#   aeke-worker  iam-workspace-policy.json
#   aeke-head    iam-workspace-policy.json and iam-head-policy.json
#
#   ray up cluster/ray-cluster.yaml
#   ray dashboard cluster/ray-cluster.yaml   # an SSH tunnel, for `ray job submit`
#   ray down cluster/ray-cluster.yaml
cluster_name: aeke
auth_mode: token
max_workers: 2

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/aeke:0.3.0
  container_name: aeke
  run_options: ["--ulimit nofile=65536:65536"]
  # NVIDIA's runtime exposes no GPU without this. It is not in the image, because on Kubernetes it
  # would expose every GPU to pods that requested none.
  worker_run_options: ["--gpus all", "--env NVIDIA_VISIBLE_DEVICES=all"]

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # it runs the driver, and no worker
    node_config:
      InstanceType: r6i.2xlarge
      # Ray's default image has Ubuntu 18.04, whose NVIDIA driver predates torch's CUDA 13.
      ImageId: &machine_image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: { Name: aeke-head } # Ray's default role lacks iam:PassRole
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: { VolumeSize: 400, VolumeType: gp3 }
  gpu:
    # Give a job `--workers 8`, so that it waits for both nodes. min_workers may then be 0.
    min_workers: 2
    max_workers: 2
    resources: {}
    node_config:
      InstanceType: g5.12xlarge
      ImageId: *machine_image
      IamInstanceProfile: { Name: aeke-worker }
      BlockDeviceMappings: *disk

# The image has every package. Ray's default commands would install a boto3 that breaks aiobotocore.
setup_commands: []
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    cd /opt/aeke && ray start --head --port=6379 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
