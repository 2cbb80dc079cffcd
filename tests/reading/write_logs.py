"""Write `written/`: small logs from the real tools, in their offline or local-file modes.

    pip install torch transformers accelerate lightning "ray[tune]" mlflow-skinny tensorboard
    pip install sqlalchemy alembic
    python tests/reading/write_logs.py

Every run logs the scores that `score` gives, so that the tests know what a reader must find.
"""

import json
import os
import shutil
import sqlite3
import tempfile
from importlib.metadata import version
from pathlib import Path
from unittest import mock

OUT = Path(__file__).resolve().parent / "written"
RUNS = [{"lr": lr, "seed": seed} for lr in (0.1, 0.01) for seed in (0, 1)]
EPOCHS = 3
TOOLS = ("transformers", "lightning", "ray", "mlflow-skinny", "tensorboard", "torch")
NO_TELEMETRY = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def score(side, epoch, lr, seed):
    """Epochs count from 0."""
    if side == "id":
        return 0.8 + 0.02 * epoch + 0.003 * seed + lr / 10
    return 0.6 - 0.01 * epoch**2 + 0.007 * seed - lr / 5


def name(run):
    return "lr{lr}-seed{seed}".format(**run)


def write_trainer():
    import torch
    from transformers import Trainer, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, x, labels):
            logits = super().forward(x)
            return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}

    def examples(label):
        return [{"x": torch.ones(2), "labels": label} for _ in range(4)]

    def train(run, *, saves_state):
        def metrics(found):
            side = ("id", "ood")[found.label_ids[0]]
            return {"accuracy": score(side, round(trainer.state.epoch) - 1, **run)}

        arguments = TrainingArguments(
            f"trainer/{name(run)}",
            num_train_epochs=EPOCHS,
            per_device_train_batch_size=2,
            eval_strategy="epoch",
            save_strategy="epoch",
            save_total_limit=2,
            logging_steps=2,
            report_to=[],
            use_cpu=True,
            disable_tqdm=True,
        )
        trainer = Trainer(
            Model(2, 2),
            arguments,
            train_dataset=examples(0),
            eval_dataset={"id": examples(0), "ood": examples(1)},
            compute_metrics=metrics,
        )
        trainer.train()
        if saves_state:
            trainer.save_state()

    for run in RUNS:
        train(run, saves_state=run["seed"] == 0)
    return ["trainer/**/trainer_state.json"]


def write_lightning():
    import lightning
    import torch
    from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

    class Model(lightning.LightningModule):
        def __init__(self, lr, seed):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(2, 1)

        def training_step(self, batch):
            loss = self.layer(batch).square().mean()
            self.log("train_loss", loss)
            return loss

        def validation_step(self, batch, batch_idx, dataloader_idx):
            side = ("id", "ood")[dataloader_idx]
            value = score(side, self.current_epoch, **self.hparams)
            self.log(f"{side}_acc", value, add_dataloader_idx=False)

        def test_step(self, batch):
            self.log("test_acc", score("ood", EPOCHS - 1, **self.hparams))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    loader = torch.utils.data.DataLoader(torch.ones(4, 2), batch_size=2)
    for run in RUNS:
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=EPOCHS,
            logger=[CSVLogger(".", "lightning"), TensorBoardLogger(".", "lightning-events")],
            log_every_n_steps=1,
            enable_checkpointing=False,
            enable_progress_bar=False,
        )
        model = Model(**run)
        trainer.fit(model, loader, [loader, loader])
        trainer.test(model, loader)
    return ["lightning/*/*", "lightning-events/*/*"]


def write_tensorboard():
    """Seed 0 logs a tag for each score. Seed 1 does too, but is stopped and resumed."""
    from torch.utils.tensorboard import SummaryWriter

    for run in RUNS:
        stretches = [range(EPOCHS)] if run["seed"] == 0 else [range(2), range(1, EPOCHS)]
        for epochs in stretches:
            with SummaryWriter(f"tensorboard/{name(run)}") as writer:
                for epoch in epochs:
                    is_lost = epoch == epochs[-1] < EPOCHS - 1
                    for side in ("id", "ood"):
                        value = 0.99 if is_lost else score(side, epoch, **run)
                        writer.add_scalar(f"acc/{side}", value, epoch)
                writer.add_text("about", "not a number")
        # add_scalars makes a folder for each of its keys.
        with SummaryWriter(f"tensorboard-scalars/{name(run)}") as writer:
            for epoch in range(EPOCHS):
                scores = {side: score(side, epoch, **run) for side in ("id", "ood")}
                writer.add_scalars("acc", scores, epoch)
    return ["tensorboard*/**/events.*"]


def write_mlflow():
    os.environ["MLFLOW_ALLOW_FILE_STORE"] = "true"
    import mlflow

    mlflow.set_tracking_uri(Path("mlruns").resolve().as_uri())
    mlflow.set_experiment("sweep")
    for run in [*RUNS, {"lr": 1.0, "seed": 9}]:
        with mlflow.start_run(run_name=name(run)) as active:
            mlflow.log_params(run)
            for epoch in range(EPOCHS):
                scores = {f"{side}/acc": score(side, epoch, **run) for side in ("id", "ood")}
                mlflow.log_metrics(scores, step=epoch)
    mlflow.delete_run(active.info.run_id)
    return ["mlruns/**/meta.yaml", "mlruns/**/metrics/**/*", "mlruns/**/params/*"]


def write_mlflow_database():
    from mlflow import MlflowClient

    client = MlflowClient("sqlite:///mlflow.db")
    experiment = client.create_experiment("sweep", artifact_location="/sweep")
    for run in [*RUNS, {"lr": 1.0, "seed": 9}]:
        run_id = client.create_run(experiment, run_name=name(run)).info.run_id
        for key, value in run.items():
            client.log_param(run_id, key, value)
        for epoch in range(EPOCHS):
            for side in ("id", "ood"):
                client.log_metric(run_id, f"{side}/acc", score(side, epoch, **run), step=epoch)
    client.delete_run(run_id)
    # Small pages keep the file small, and the default experiment's location names this machine.
    sqlite3.connect("mlflow.db").executescript(
        "update experiments set artifact_location = '/sweep'; pragma page_size = 512; vacuum"
    )
    return ["mlflow.db"]


def write_ray():
    """Tune's own Trainable and loggers, driven from here so that no cluster has to start."""
    from ray import tune
    from ray.tune.logger import CSVLoggerCallback, JsonLoggerCallback

    class Model(tune.Trainable):
        def step(self):
            sides = ("id", "ood")
            return {"acc": {side: score(side, self.iteration, **self.config) for side in sides}}

    for number, run in enumerate(RUNS):
        folder = Path("ray/sweep/Model_0000{}_lr={lr},seed={seed}".format(number, **run))
        folder.mkdir(parents=True)
        trial = mock.Mock(config=run, local_path=str(folder), storage=None)
        with (
            mock.patch("ray.util.get_node_ip_address", return_value="127.0.0.1"),
            mock.patch("platform.node", return_value="host"),
            mock.patch("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", "ray-storage"),
        ):
            model = Model(dict(run))
            results = [model.train() for _ in range(EPOCHS)]
        for logger in (CSVLoggerCallback(), JsonLoggerCallback()):
            with mock.patch.object(logger, "_restore_from_remote"):
                logger.log_trial_start(trial)
                for result in results:
                    logger.log_trial_result(0, trial, result)
                logger.log_trial_end(trial)
    return ["ray/**/progress.csv", "ray/**/*.json"]


def keep(patterns, work):
    """Copy the logs, without the names of this machine and its folders."""
    for path in sorted({path for pattern in patterns for path in Path().glob(pattern)}):
        if not path.is_file():
            continue
        target, content = OUT / path, path.read_bytes()
        if path.name.startswith("events.out"):
            parts = path.name.split(".")
            target = target.with_name(".".join([*parts[:4], "host", parts[-1]]))
        else:
            content = content.replace(work.encode(), b"/sweep")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)


if __name__ == "__main__":
    os.environ.update(NO_TELEMETRY, USER="user", LOGNAME="user")
    shutil.rmtree(OUT, ignore_errors=True)
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        writers = (write_trainer, write_lightning, write_tensorboard, write_ray)
        for write in (*writers, write_mlflow, write_mlflow_database):
            keep(write(), work)
    (OUT / ".gitattributes").write_text("* -text\n")
    versions = {tool: version(tool) for tool in TOOLS}
    (OUT / "versions.json").write_text(json.dumps(versions, indent=2) + "\n")
