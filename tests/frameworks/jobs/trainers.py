"""`python trainers.py lightning|accelerate|torchdata`: in each, one loader is at fault."""

import sys

import torch
from torch.utils import data


class Rows(data.Dataset):
    def __init__(self, length):
        self.x = torch.randn(length, 4, generator=torch.Generator().manual_seed(length))

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.x[index]


class Unsplit(data.IterableDataset):
    def __iter__(self):
        return iter(Rows(64).x)


def lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def training_step(self, batch):
            return self.layer(batch).sum()

        def validation_step(self, batch):
            self.layer(batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    train = data.DataLoader(Rows(65), 8, shuffle=True)
    held_out = data.DataLoader(Rows(21), 8)  # Lightning's own sampler pads this.
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp_fork", max_epochs=2, **quiet
    )
    trainer.fit(Module(), train, held_out)


def accelerate():
    import accelerate

    accelerator, model, rows = accelerate.Accelerator(cpu=True), torch.nn.Linear(4, 1), Rows(128)
    sampler = data.DistributedSampler(rows, shuffle=False)  # `prepare` cuts this again.
    train = data.DataLoader(rows, 8, sampler=sampler)
    held_out = data.DataLoader(Rows(21), 8)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    model, optimizer, train, held_out = accelerator.prepare(model, optimizer, train, held_out)
    for _ in range(2):
        for batch in train:
            accelerator.backward(model(batch).sum())
            optimizer.step()
        for batch in held_out:
            with torch.no_grad():
                accelerator.gather_for_metrics(model(batch))
    accelerator.wait_for_everyone()
    accelerator.end_training()


def torchdata():
    from torchdata import nodes
    from torchdata.stateful_dataloader import StatefulDataLoader

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    shuffled = StatefulDataLoader(Rows(64), 8, shuffle=True, num_workers=2, persistent_workers=True)
    shuffled.state_dict()
    of_nodes = nodes.Loader(nodes.IterableWrapper(Rows(64).x.split(8)))
    for loader in (shuffled, StatefulDataLoader(Unsplit(), 8, num_workers=2), of_nodes):
        for _ in range(2):
            for batch in loader:
                model(batch).sum().backward()
                optimizer.step()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
