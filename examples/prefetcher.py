import queue
import threading


class Prefetcher:
    def __init__(self, dataset, batch_size):
        self.dataset, self.batch_size = dataset, batch_size

    def __iter__(self):
        batches = queue.Queue(maxsize=2)
        thread = threading.Thread(target=self.fill, args=(batches,), daemon=True)
        thread.start()
        try:
            yield from iter(batches.get, None)
        finally:
            thread.join()

    def fill(self, batches):
        indices = range(len(self.dataset))
        for start in indices[:: self.batch_size]:
            batches.put([self.dataset[i] for i in indices[start : start + self.batch_size]])
        batches.put(None)
