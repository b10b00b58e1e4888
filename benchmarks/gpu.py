"""Check CUDA against the CPU, and print the GPU figures beside their targets on one H100.

    python -m benchmarks.gpu --data DATA --work WORK [SECTION ...]

check    eight training steps on CUDA against the same steps on the CPU, in float32
paper    an epoch of the paper's model, and its scores on CUDA against the CPU's
complex  `train --model complex`: its time, valid and test MRR, by default and with larger settings
audit    `python -m aeke audit` on the graph, and the GPU's utilisation in training
large    the same on a synthetic graph
pykeen   PyKEEN's ComplEx against all entities, if it is installed

Each section runs in its own process and prints JSON lines. A section that fails or passes the
deadline does not stop the others, and makes the exit status 1.
"""

import argparse
import importlib.util
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

import aeke
from aeke.evaluation.synthetic import GraphShape
from aeke.graph.stored import StoredGraph
from aeke.models.config import ModelConfig
from aeke.training.config import TrainConfig
from aeke.training.detector import DetectorTrainer
from aeke.training.distributed import DistributedContext
from aeke.training.links import device_sampler
from aeke.training.links.config import LinkConfig
from aeke.training.links.job import create_link_trainer
from aeke.training.paper.scorer import PaperScorer
from aeke.training.paper.trainer import PaperTrainer
from benchmarks import harness
from benchmarks.synthetic import write_graph

CHECK_STEPS, MIN_UPDATE_COSINE = 8, 0.9  # the steps include warm-up, capture and replay
CHECK_SAMPLE = 20_000  # of the detector's examples
SCORED_TRIPLES, MAX_SCORE_ERROR = 10_000, 0.01
# Near the published ComplEx with relation prediction (Chen et al., 2021).
LARGE_COMPLEX = "[links]\ndim = 2048\nrelation_weight = 4\npenalty = 0.05\nepochs = 30\n"
PYKEEN_EPOCHS = 5

type Options = argparse.Namespace
type Figures = Iterator[dict[str, Any]]


class StopAudit(Exception):
    pass


def get_time() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


@contextmanager
def run_device_steps_on_cpu() -> Iterator[None]:
    with (
        mock.patch("torch.cuda.is_available", return_value=False),
        mock.patch.object(DistributedContext, "can_sample_on_device", return_value=True),
    ):
        yield


def get_file(options: Options, name: str) -> Path | None:
    path = options.data / options.graph / f"{name}.tsv.gz"
    return path if path.exists() else None


def clear_workspace(options: Options, name: str) -> Path:
    shutil.rmtree(options.work / name, ignore_errors=True)
    return options.work / name


def prepare_graph(options: Options, name: str, **settings: Any) -> aeke.Audit:
    files = get_file(options, "train"), clear_workspace(options, name)
    return aeke.prepare_graph(*files, attributes=get_file(options, "attributes"), **settings)


def create_paper_trainer(graph: StoredGraph, options: Options) -> PaperTrainer:
    scratch_directory = Path(tempfile.mkdtemp(dir=options.work))
    return PaperTrainer(graph, ModelConfig(), TrainConfig(), 0, scratch_directory)


def record_detector_arguments(options: Options) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Run an audit until it creates its DetectorTrainer. Return that call's arguments."""
    files = get_file(options, "train"), clear_workspace(options, "detector")
    patch = mock.patch.object(DetectorTrainer, "__init__", side_effect=StopAudit)
    with patch as initialize, suppress(StopAudit):
        aeke.audit(*files, config={"fusion": {"sample": CHECK_SAMPLE}})
    return initialize.call_args.args, dict(initialize.call_args.kwargs)


def copy_weights(trainer: Any) -> torch.Tensor:
    """Return the detector's parameters, or an embedding's entity table, as a vector on the host."""
    if isinstance(trainer, DetectorTrainer):
        weights: list[torch.Tensor] = list(trainer.objective.parameters())
    else:
        table = trainer.table if isinstance(trainer, PaperTrainer) else trainer.entities
        weights = [table.weights]
    return torch.nn.utils.parameters_to_vector(weights).detach().cpu().double()


def compute_update(trainer: Any) -> torch.Tensor:
    """Return the change of the weights in the first steps."""
    trainer.load_state(None)
    initial = copy_weights(trainer)
    for step in range(CHECK_STEPS):
        trainer.train_step(step)
    return copy_weights(trainer) - initial


def check_steps(options: Options) -> Figures:
    graph = StoredGraph(prepare_graph(options, "check").manifest)

    def create_complex_trainer(max_logits: int) -> Any:
        with mock.patch.object(device_sampler, "MAX_LOGITS", max_logits):
            return create_link_trainer(graph, LinkConfig(dim=64), ModelConfig(), 0)

    args, kwargs = record_detector_arguments(options)
    factories = {
        "detector": lambda: DetectorTrainer(*deepcopy(args), **deepcopy(kwargs)),
        "paper": lambda: create_paper_trainer(graph, options),
        "complex, all entities": lambda: create_complex_trainer(device_sampler.MAX_LOGITS),
        "complex, sampled softmax": lambda: create_complex_trainer(0),
    }
    for name, create_trainer in factories.items():
        actual = compute_update(trainer := create_trainer())
        with run_device_steps_on_cpu():
            expected = compute_update(create_trainer())
        cosine = float(torch.cosine_similarity(actual, expected, dim=0))
        is_captured = bool(trainer.device_step and trainer.device_step.is_captured)
        passed = cosine >= MIN_UPDATE_COSINE and (is_captured or options.cpu)
        yield {"step": name, "update_cosine": cosine, "cuda_graph": is_captured, "passed": passed}


def measure_paper(options: Options) -> Figures:
    prepared = prepare_graph(options, "paper", method="aeke")
    trainer, seconds = create_paper_trainer(StoredGraph(prepared.manifest), options), []
    trainer.load_state(None)
    for steps in np.arange(3 * trainer.schedule.steps_per_epoch).reshape(3, -1).tolist():
        start_time = get_time()
        for step in steps:
            trainer.train_step(step)
        trainer.end_epoch()
        seconds.append(get_time() - start_time)
    yield {"epoch_seconds": min(seconds[1:]), "target": 0.5, "first_epoch_seconds": seconds[0]}

    manifest = prepared.train().score().manifest
    actual = manifest.read("scores")["confidence"].to_numpy()[:SCORED_TRIPLES]
    with run_device_steps_on_cpu():
        scorer, rows = PaperScorer(manifest), np.arange(len(actual))
        expected = scorer(scorer.graph.incidence.triples[rows], rows)["confidence"]
    error, seconds = float(np.abs(actual - expected).max()), manifest.stages["score"].seconds
    yield {"scoring_seconds": seconds, "max_error": error, "passed": error <= MAX_SCORE_ERROR}


def measure_complex(options: Options) -> Figures:
    prepared, config_file = prepare_graph(options, "complex"), options.work / "complex.toml"
    workspace = prepared.manifest.root.url
    valid_file, test_file = get_file(options, "valid"), get_file(options, "test")
    epochs = ["--epochs", 1] if options.cpu else []
    for name, settings in {"default": "", "large": LARGE_COMPLEX}.items():
        config_file.write_text(settings)
        arguments = "--model", "complex", "--config", config_file, *epochs
        info, cost = harness.run_aeke("train", workspace, *arguments)
        trained = aeke.open(workspace)
        yield {
            "settings": name,
            "valid_mrr": trained.evaluate(links=valid_file, known=test_file)["mrr"],
            "test_mrr": trained.evaluate(links=test_file, known=valid_file)["mrr"],
            "training_seconds": info["stages"]["links"]["seconds"],
            "command_seconds": cost.seconds,
            "target": "MRR .38 in 30 s",
        }


@contextmanager
def poll_utilisation(samples: list[tuple[float, float]]) -> Iterator[None]:
    """Append (Unix time, percent) to `samples` for the block's duration, if nvidia-smi exists."""
    if not shutil.which("nvidia-smi"):
        yield
        return
    query = "--query-gpu=timestamp,utilization.gpu", "--format=csv,noheader,nounits", "--id=0"
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(["nvidia-smi", *query, "-lms", "200"], stdout=log)
        try:
            yield
        finally:
            process.terminate()
            process.wait()
        log.seek(0)
        for timestamp, _, percent in (line.partition(",") for line in log):
            if percent.strip().isdigit():
                parsed = datetime.strptime(timestamp, "%Y/%m/%d %H:%M:%S.%f").astimezone()
                samples.append((parsed.timestamp(), float(percent)))


def run_audit(options: Options, name: str, *inputs: Any) -> dict[str, Any]:
    workspace, samples = clear_workspace(options, name), list[tuple[float, float]]()
    with poll_utilisation(samples):
        info, cost = harness.run_aeke("audit", *inputs, "--out", workspace)
    stages, utilisation = aeke.open(workspace).manifest.stages, {}
    for stage_name in stages.keys() & {"screen", "train"}:
        stage = stages[stage_name]
        end_time = max((workspace / file.path).stat().st_mtime for file in stage.files)
        percents = [p for moment, p in samples if end_time - stage.seconds <= moment <= end_time]
        utilisation[stage_name] = round(statistics.mean(percents)) if percents else None
    return asdict(cost) | {
        "triples": info["triples"],
        "stage_seconds": {stage_name: stage.seconds for stage_name, stage in stages.items()},
        "gpu_percent": utilisation,
        "target_gpu_percent": 70,
    }


def measure_audit(options: Options) -> Figures:
    """A first audit on a machine also compiles numba's kernels."""
    attributes = get_file(options, "attributes")
    inputs = get_file(options, "train"), *(["--attributes", attributes] if attributes else [])
    for run in ("first", "second"):
        yield {"run": run, "target_seconds": 20} | run_audit(options, "audit", *inputs)


def measure_large(options: Options) -> Figures:
    write_graph(GraphShape(options.large_triples), directory := options.work / "synthetic")
    yield {"target_seconds": 90} | run_audit(options, "large", directory / "triples.tsv")


def measure_pykeen(options: Options) -> Figures:
    if not importlib.util.find_spec("pykeen"):
        yield {"skipped": "PyKEEN is not installed"}
        return
    from pykeen.pipeline import pipeline

    files = {"training": "train", "validation": "valid", "testing": "test"}
    result = pipeline(
        **{role: str(get_file(options, name)) for role, name in files.items()},
        dataset_kwargs={"create_inverse_triples": True},
        model="ComplEx",
        model_kwargs={"embedding_dim": 256},  # complex numbers, so our default of 512
        loss="crossentropy",
        training_loop="lcwa",
        epochs=PYKEEN_EPOCHS,
        training_kwargs={"batch_size": 1024},
        device="cpu" if options.cpu else "cuda",
        random_seed=0,
        use_tqdm=False,
    )
    mrr = result.get_metric("both.realistic.mrr")
    yield {"epochs": PYKEEN_EPOCHS, "training_seconds": result.train_seconds, "mrr": mrr}


SECTIONS: dict[str, Callable[[Options], Figures]] = {
    "check": check_steps,
    "paper": measure_paper,
    "complex": measure_complex,
    "audit": measure_audit,
    "large": measure_large,
    "pykeen": measure_pykeen,
}


def run_section(name: str, options: Options) -> bool:
    """Run a section in this process. Return whether its checks passed."""
    passed = True
    with run_device_steps_on_cpu() if options.cpu else nullcontext():
        for figures in SECTIONS[name](options):
            print(json.dumps({"section": name} | figures), flush=True)
            passed &= figures.get("passed", True)
    return passed


def spawn_section(name: str, timeout: float) -> bool:
    """Run a section in a new process group, and kill that after `timeout` seconds."""
    command = [sys.executable, "-m", "benchmarks.gpu", *sys.argv[1:], "--child", name]
    process = subprocess.Popen(command, start_new_session=True)
    try:
        error = f"exit status {status}" if (status := process.wait(max(timeout, 0))) else None
    except subprocess.TimeoutExpired:
        error = "the deadline passed"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if error:
        print(json.dumps({"section": name, "error": error}), flush=True)
    return error is None


def main() -> None:
    parser = harness.build_case_parser(__doc__)
    parser.add_argument("sections", nargs="*", choices=[*SECTIONS], metavar="SECTION")
    parser.add_argument("--graph", default="fb15k-237", help="with train, valid and test splits")
    parser.add_argument("--large-triples", type=int, default=2_500_000)
    parser.add_argument("--deadline", type=float, default=460, help="seconds, for all sections")
    parser.add_argument("--cpu", action="store_true", help="a smoke test without a GPU")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.work = options.work.resolve()
    if options.child:
        sys.exit(0 if run_section(options.child, options) else 1)
    if not (options.cpu or torch.cuda.is_available()):
        sys.exit("torch finds no GPU. For a smoke test on the CPU, give --cpu and a small --graph.")
    if not get_file(options, "train"):
        sys.exit(f"{options.data / options.graph} has no train.tsv.gz. See benchmarks.fetch.")
    options.work.mkdir(parents=True, exist_ok=True)
    device = "cpu" if options.cpu else torch.cuda.get_device_name()
    print(json.dumps({"device": device, "torch": torch.__version__}), flush=True)
    deadline = time.monotonic() + options.deadline
    results = [spawn_section(n, deadline - time.monotonic()) for n in options.sections or SECTIONS]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
