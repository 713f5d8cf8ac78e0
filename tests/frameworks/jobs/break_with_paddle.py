"""A transform that needs dynamic-graph mode, no workers, and a break.

The read that is in flight is slow, so that it is still going on when Paddle's exit hooks run.
"""

import time

import numpy as np
import paddle
from paddle.vision import transforms


class Images(paddle.io.Dataset):
    transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.5], [0.5])])

    def __len__(self):
        return 1000

    def __getitem__(self, index):
        time.sleep(0.02)
        return self.transform(np.zeros((28, 28, 1), "u1")), np.array([index])


loader = paddle.io.DataLoader(Images(), batch_size=4)
for images, _ in loader:
    print(images.shape)
    break
