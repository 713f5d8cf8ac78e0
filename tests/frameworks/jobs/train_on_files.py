"""A sound job: `python train_on_files.py CHECKPOINT_SECONDS`, also under torchrun.

It trains a small network on image files, with random augmentation and a slow checkpoint.
`make_files` writes the images, and IMAGES names their folder for `make_loader`.
"""

import os
import random
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler

CLASSES, SIDE, CROP = 4, 32, 24


def make_files(folder, count=403):
    generator = np.random.default_rng(0)
    for number in range(count):
        label = number % CLASSES
        image = generator.normal(60 + 40 * label, 30, (3, SIDE, SIDE)).clip(0, 255)
        np.save(Path(folder, f"{label}_{number}.npy"), image.astype("u1"))


class Images(Dataset):
    def __init__(self, folder):
        self.files = sorted(Path(folder).glob("*.npy"))

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        file = self.files[index]
        top, left = np.random.randint(SIDE - CROP + 1, size=2)
        image = torch.from_numpy(
            np.load(file)[:, top : top + CROP, left : left + CROP] / 255
        ).float()
        if random.random() < 0.5:
            image = image.flip(-1)
        return image + 0.02 * torch.randn_like(image), int(file.name[0])


def make_loader(rank=0, world_size=1):
    images = Images(os.environ["IMAGES"])
    sampler = DistributedSampler(images, world_size, rank)
    return DataLoader(images, batch_size=16, sampler=sampler, num_workers=2)


def train(checkpoint_seconds):
    rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, CLASSES)
    )
    if world_size > 1:
        distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    optimizer, loader = torch.optim.Adam(model.parameters(), 0.02), make_loader(rank, world_size)
    for epoch in range(3):
        loader.sampler.set_epoch(epoch)
        for images, labels in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
        if epoch == 1 and rank == 0:
            torch.save(model.state_dict(), "checkpoint.pt")
            time.sleep(checkpoint_seconds)  # This stands for the upload.
    print(f"rank {rank} has a loss of {loss.item():.2f}")
    if world_size > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    train(float(sys.argv[1]))
