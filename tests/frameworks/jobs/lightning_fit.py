"""One rank of Lightning's `fit`, whole and resumed. It prints the samples of each epoch."""

import json
import os
import sys

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from loaderguard.loader.torch import DataLoader

RANKS = int(os.environ["WORLD_SIZE"])


class Recorder(lightning.LightningModule):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        self.layer = torch.nn.Linear(1, 1)
        self.seen = {}

    def train_dataloader(self):
        return self.kind(range(48), 4, shuffle=True, num_workers=2, persistent_workers=True)

    def training_step(self, batch):
        self.seen.setdefault(self.current_epoch, []).extend(batch.tolist())
        self.loader_module = type(self.trainer.train_dataloader).__module__
        return self.layer(batch[:, None].float()).mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def fit(kind, callbacks=(), checkpoint=None):
    lightning.seed_everything(1, workers=True)
    model = Recorder(kind)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=RANKS,
        strategy="ddp" if RANKS > 1 else "auto",
        max_epochs=2,
        logger=False,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    # Lightning rebuilds a loader in one way if its hook made it, and in another if it is given.
    given = None if sys.argv[1] == "hook" else kind(range(48), 4, shuffle=True, num_workers=2)
    trainer.fit(model, given, ckpt_path=checkpoint)
    return model


if __name__ == "__main__":
    whole = fit(
        DataLoader,
        [
            ModelCheckpoint("saved", "{step}", save_top_k=-1, every_n_train_steps=2),
            ModelCheckpoint("saved", "{epoch}", save_top_k=-1),
        ],
    )
    result = {
        "loader": whole.loader_module,
        "whole": whole.seen,
        "stock": fit(torch.utils.data.DataLoader).seen,
        "after 2 batches": fit(DataLoader, checkpoint="saved/step=2.ckpt").seen,
        "after the last batch": fit(DataLoader, checkpoint=f"saved/step={12 // RANKS}.ckpt").seen,
        "after an epoch": fit(DataLoader, checkpoint="saved/epoch=0.ckpt").seen,
    }
    print(json.dumps(result))
