"""Its workers copy the training set's generator. The evaluation has no fault."""

import numpy as np
import paddle


class Rows(paddle.io.Dataset):
    def __init__(self, seed, noise):
        self.generator = np.random.default_rng(seed)
        self.x, self.noise = self.generator.random((64, 4), "f4"), noise

    def __len__(self):
        return 64

    def __getitem__(self, index):
        return self.x[index] + self.generator.random(4, "f4") if self.noise else self.x[index]


model = paddle.nn.Linear(4, 1)
optimizer = paddle.optimizer.SGD(0.01, model.parameters())
train = paddle.io.DataLoader(Rows(0, noise=True), batch_size=8, shuffle=True, num_workers=2)
held_out = paddle.io.DataLoader(Rows(1, noise=False), batch_size=8)
for _ in range(2):
    for batch in train:
        model(batch).sum().backward()
        optimizer.step()
    with paddle.no_grad():
        for batch in held_out():
            model(batch)
