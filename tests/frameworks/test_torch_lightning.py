"""Under Lightning, a resume from any checkpoint goes on as the unbroken run did."""

import importlib
import importlib.util
import itertools
import logging
import random

import pytest

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def lightning(needed, caplog):
    needed("lightning", importlib.util.find_spec("lightning"))
    module = importlib.import_module("lightning.pytorch")
    caplog.set_level(logging.ERROR, "lightning.pytorch.utilities.rank_zero")
    return module


@pytest.fixture
def fit(torch, lightning, tmp_path):
    """Returns each step's epoch and batch, and for each checkpoint how many steps it covers."""

    class Model(lightning.LightningModule):
        def __init__(self, save_in):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(()))
            self.save_in, self.steps, self.saved = save_in, [], {}

        def training_step(self, batch):
            self.steps.append((self.current_epoch, repr(batch)))
            return self.weight * 1

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

        def save(self, hook):
            if hook == self.save_in:
                path = tmp_path / f"{len(self.saved)}.ckpt"
                self.trainer.save_checkpoint(path)
                self.saved[path] = len(self.steps)

        def on_train_batch_start(self, *_):
            self.save("start")

        def on_train_batch_end(self, *_):
            self.save("end")

    def run(loader, save_in=None, checkpoint=None, **limits):
        model = Model(save_in)
        quiet = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=2, **dict.fromkeys(quiet, False), **limits
        )
        trainer.fit(model, loader, ckpt_path=checkpoint)
        return model.steps, model.saved

    return run


@pytest.fixture
def loaders(torch, compatible, lightning):
    class Stream(compatible.IterableDataset):
        def __iter__(self):
            info = compatible.get_worker_info()
            return iter(range(6)[info.id :: info.num_workers] if info else range(6))

    class Sized(Stream):
        """With two workers it has four batches, and the loader's length is three."""

        def __len__(self):
            return 6

    class Noisy:
        def __getitem__(self, index):
            return index, random.random()

    class Unsized:
        def __iter__(self):
            return iter([[0], [1], [2], [3]])

    def seeded():
        return {"generator": torch.Generator().manual_seed(0)}

    def pair(mode):
        both = [compatible.DataLoader(range(count)) for count in (5, 2)]
        return lightning.utilities.CombinedLoader(both, mode)

    return {
        "generator": lambda: compatible.DataLoader(range(8), 2, True, **seeded()),
        "sampler": lambda: compatible.DataLoader(
            range(6), 2, sampler=compatible.DistributedSampler(range(6), 1, 0), num_workers=1
        ),
        "stream": lambda: compatible.DataLoader(Stream(), 2),
        "stream in workers": lambda: compatible.DataLoader(Stream(), 2, num_workers=2),
        "sized stream": lambda: compatible.DataLoader(Sized(), 2, num_workers=2),
        "unsized sampler": lambda: compatible.DataLoader(
            Noisy(), batch_sampler=Unsized(), num_workers=2, persistent_workers=True, **seeded()
        ),
        "cycled pair": lambda: pair("max_size_cycle"),
        "padded pair": lambda: pair("max_size"),
    }


@pytest.mark.parametrize(
    ("kind", "hook", "limits"),
    [
        ("generator", "end", {}),
        ("generator", "end", {"limit_train_batches": 3}),
        ("generator", "start", {}),
        ("sampler", "end", {}),
        ("stream", "end", {}),
        ("stream", "start", {"limit_train_batches": 2}),
        ("stream in workers", "end", {}),
        ("sized stream", "end", {}),
        ("unsized sampler", "end", {}),
        ("cycled pair", "end", {}),
        ("padded pair", "end", {}),
    ],
)
def test_each_checkpoint_resumes_as_the_unbroken_run_went_on(fit, loaders, kind, hook, limits):
    unbroken, saved = fit(loaders[kind](), hook, **limits)
    in_first_epoch = sum(epoch == 0 for epoch, _ in unbroken)
    for path, done in itertools.islice(saved.items(), in_first_epoch + 1):
        assert fit(loaders[kind](), checkpoint=path, **limits)[0] == unbroken[done:], done


def test_a_checkpoint_without_the_newer_records_loses_no_batch(torch, fit, loaders):
    unbroken, saved = fit(loaders["stream in workers"](), "end")
    path = next(iter(saved))
    checkpoint = torch.load(path, weights_only=True)
    (state,) = checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"]
    del state["draws"]["latest"], state["position"]["checkpoints"]
    torch.save(checkpoint, path)
    assert fit(loaders["stream in workers"](), checkpoint=path)[0] == unbroken[1:]


def test_a_subclass_that_reads_ahead_is_refused(compatible, fit):
    class Eager(compatible.DataLoader):
        def __iter__(self):
            return iter(list(itertools.islice(super().__iter__(), 3)))

    _, saved = fit(Eager(range(9)), "end")
    with pytest.raises(ValueError, match="does not fit the batches that Lightning had trained on"):
        fit(Eager(range(9)), checkpoint=next(iter(saved)))


def test_a_subclass_with_pytorchs_iterator_resumes_as_pytorchs_loader_does(torch, compatible, fit):
    class Foreign(compatible.DataLoader):
        _get_iterator = torch.utils.data.DataLoader._get_iterator

    def resumed(kind):
        path = next(iter(fit(kind(range(3)), "end")[1]))
        return fit(kind(range(3)), checkpoint=path)

    expected = resumed(torch.utils.data.DataLoader)
    with pytest.warns(UserWarning, match="the epoch starts again"):
        assert resumed(Foreign) == expected


def test_fabric_saves_and_loads_the_plain_state(compatible, lightning, tmp_path):
    fabric = importlib.import_module("lightning.fabric").Fabric(accelerator="cpu")
    saved, loaded = (compatible.DataLoader(range(3), None) for _ in "ab")
    next(iter(saved))
    fabric.save(tmp_path / "state", {"loader": saved})
    fabric.load(tmp_path / "state", {"loader": loaded})
    assert list(loaded) == [1, 2]
