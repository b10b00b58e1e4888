"""Start a group of training workers with Ray Train, and monitor their health."""

import uuid
from functools import partial
from typing import Any

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from aeke.engines.ray_allocation import WorkerAllocation
from aeke.engines.ray_worker import WorkerContext, get_session_directory, serve_calls

# Each starts a process. No Ray dataset is used, and the driver removes the placement group.
UNUSED_CALLBACKS = ("DatasetsCallback", "PlacementGroupCleanerCallback")


def run_training_workers(broker: Any, allocation: WorkerAllocation) -> str | None:
    """Block until the workers stop. Return the description of a failure, or None."""
    trainer = _Trainer(
        partial(_serve_training_calls, broker, allocation.uses_gpus),
        backend_config=_BackendConfig(),
        scaling_config=ScalingConfig(
            num_workers=allocation.worker_count,
            use_gpu=allocation.uses_gpus,
            resources_per_worker=allocation.bundle,
        ),
        run_config=RunConfig(
            name=f"aeke-{uuid.uuid4().hex}",
            # Workers write their own checkpoints, so this needs no shared storage. On S3, Ray's
            # `create_dir` needs rights on the whole bucket.
            storage_path=get_session_directory(),
            # The driver restarts the group, with a new plan. By default, Ray Train would retry an
            # unschedulable plan without limit.
            failure_config=FailureConfig(  # type: ignore[call-arg]  # typed for Train v1
                max_failures=0, controller_failure_limit=0, max_preemption_failures=0
            ),
        ),
    )
    try:
        trainer.fit()
    except TrainingFailedError as error:
        failures = getattr(error, "worker_failures", {}).items()
        return "\n".join(f"Worker {rank} failed: {cause}" for rank, cause in failures) or str(error)
    return None


def _serve_training_calls(broker: Any, uses_gpu: bool) -> None:
    train_context = ray.train.get_context()
    rank, world_size = train_context.get_world_rank(), train_context.get_world_size()
    context = WorkerContext(broker, rank, world_size, uses_gpu)
    context.post_event("placed", ray.util.get_current_placement_group())
    if uses_gpu:
        import torch
        from ray.train.torch import get_device

        torch.cuda.set_device(get_device())
    serve_calls(context)


class _Trainer(DataParallelTrainer):
    """The base class of TorchTrainer, which would also import torch in two control processes."""

    def _create_default_callbacks(self) -> list[Any]:
        callbacks = super()._create_default_callbacks()
        return [c for c in callbacks if type(c).__name__ not in UNUSED_CALLBACKS]


class _Backend(Backend):
    """Creates no process group: `run_in_process_group` creates one for each launch."""

    share_cuda_visible_devices = True  # NCCL needs this for peer-to-peer transfers


class _BackendConfig(BackendConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend
