"""Trains a small convolutional network from the reference loader's PyTorch-compatible class."""

import numpy as np
import torch
from torch import nn

from loaderguard.loader.torch import DataLoader


class Shapes:
    """Noisy 32x32 pictures of a disc, a square or a cross, drawn anew at each read."""

    def __len__(self):
        return 1536

    def __getitem__(self, index):
        label, radius = index % 3, np.random.uniform(6, 9)
        y, x = np.abs(np.mgrid[:32, :32] - np.random.uniform(12, 20, (2, 1, 1)))
        square = np.maximum(x, y) < radius
        shape = [np.hypot(x, y) < radius, square, square & (np.minimum(x, y) < 2)][label]
        return (shape + np.random.normal(0, 0.2, (1, 32, 32))).astype("float32"), label


def main():
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(1, 8, 5, stride=2), nn.ReLU(), nn.Conv2d(8, 16, 5), nn.ReLU()),
        *(nn.AdaptiveMaxPool2d(2), nn.Flatten(), nn.Linear(64, 3)),
    )
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    with DataLoader(Shapes(), 32, shuffle=True, num_workers=2, persistent_workers=True) as loader:
        for epoch in range(5):
            correct = 0
            for pictures, labels in loader:
                scores = model(pictures)
                optimiser.zero_grad()
                nn.functional.cross_entropy(scores, labels).backward()
                optimiser.step()
                correct += int((scores.argmax(1) == labels).sum())
            print(f"epoch {epoch}: accuracy on unseen pictures {correct / len(loader.dataset):.3f}")


if __name__ == "__main__":
    main()
