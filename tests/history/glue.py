"""Each library as a loader, driven as its report drove it. This runs on Python 3.7 too."""

import functools
import multiprocessing
import os
import queue
import threading


def spans(dataset, batch_size):
    indices = range(len(dataset))
    return [indices[start : start + batch_size] for start in indices[::batch_size]]


def batches_of(dataset, batch_size):
    return ([dataset[i] for i in span] for span in spans(dataset, batch_size))


def petastorm_ventilator(dataset, batch_size):
    from petastorm.workers_pool.ventilator import ConcurrentVentilator

    ready, items = queue.Queue(), [{"span": each} for each in spans(dataset, batch_size)]
    feeder = ConcurrentVentilator(lambda span: ready.put([dataset[i] for i in span]), items, 1)
    feeder.start()
    try:
        for _ in items:
            yield ready.get()
            feeder.processed_item()
    finally:
        feeder.stop()


class Batches:
    def __init__(self, dataset, batch_size):
        self.dataset, self.batch_size = dataset, batch_size

    def __iter__(self):
        return batches_of(self.dataset, self.batch_size)


def spdl_subprocess(dataset, batch_size, num_workers):
    from spdl.pipeline import iterate_in_subprocess

    return iterate_in_subprocess(functools.partial(Batches, dataset, batch_size))


def spdl_generator_stage(dataset, batch_size, num_workers):
    from spdl.pipeline import PipelineBuilder

    def read(span):
        yield [dataset[i] for i in span]

    builder = PipelineBuilder().add_source(spans(dataset, batch_size)).pipe(read).add_sink(2)
    pipeline = builder.build(num_threads=max(1, num_workers), max_failures=1)
    with pipeline.auto_stop():
        yield from pipeline.get_iterator()


def spdl_thread_queue(dataset, batch_size, num_workers):
    from spdl.pipeline import PipelineBuilder

    builder = PipelineBuilder().add_source(spans(dataset, batch_size))
    builder = builder.pipe(lambda span: [dataset[i] for i in span]).add_sink(2)
    options = {"use_thread_output_queue": True, "report_stats_interval": 30}
    pipeline = builder.build(num_threads=max(1, num_workers), max_failures=0, **options)
    with pipeline.auto_stop():
        yield from pipeline.get_iterator()


class KerasFit:
    """One real `fit` runs in a thread, and hands over each batch that it trains on."""

    def __init__(self, dataset, batch_size, num_workers):
        os.environ.update(KERAS_BACKEND="torch", KERAS_HOME=os.devnull)
        import keras
        import numpy

        class Rows(keras.utils.PyDataset):
            def __len__(self):
                return len(spans(dataset, batch_size))

            def __getitem__(self, index):
                span = spans(dataset, batch_size)[index]
                for i in span:
                    dataset[i]
                return (numpy.array(span, "float32")[:, None],) * 2

        class Model(keras.Model):
            def call(self, inputs):
                return inputs

            def train_step(self, data):
                steps.put([int(each) for each in data[0][:, 0]])
                return {}

        steps, asked = self.steps, self.asked = queue.Queue(1), threading.Semaphore(0)
        model, ends = (
            Model(),
            keras.callbacks.LambdaCallback(
                on_epoch_begin=lambda *_: asked.acquire(), on_epoch_end=lambda *_: steps.put(None)
            ),
        )
        model.compile()
        options = {"epochs": 1000, "shuffle": False, "verbose": 0, "callbacks": [ends]}
        rows = Rows(workers=num_workers)
        self.fit = threading.Thread(target=model.fit, args=[rows], kwargs=options, daemon=True)
        self.dataset = dataset

    def __iter__(self):
        if not self.fit.ident:
            self.fit.start()
        self.asked.release()
        return ([self.dataset[i] for i in ids] for ids in iter(self.steps.get, None))


def as_stream(probe):
    import torch

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(probe)

    return Stream()


def lightning_combined(dataset, batch_size):
    from pytorch_lightning.trainer.supporters import CombinedLoader
    from torch.utils.data import DataLoader

    loaders = [DataLoader(as_stream(each), batch_size) for each in (dataset, range(1))]
    return (own for own, _ in CombinedLoader(loaders, "max_size_cycle"))


def lightning_look_ahead(dataset, batch_size):
    """The trainer's own wrapper says whether each batch is the last."""
    from pytorch_lightning.trainer import supporters
    from pytorch_lightning.trainer.connectors.data_connector import DataConnector

    wrap = getattr(supporters, "prefetch_iterator", None) or DataConnector(None)._with_is_last
    return (batch for batch, _ in wrap(batches_of(dataset, batch_size)))


def lightning_seeded(dataset, batch_size, num_workers):
    from lightning_fabric.utilities.seed import pl_worker_init_function
    from torch.utils.data import DataLoader

    return DataLoader(
        dataset, batch_size, num_workers=num_workers, worker_init_fn=pl_worker_init_function
    )


def rows_of(probe):
    for i in range(len(probe)):
        yield {"old": probe[i]}


def datasets_renamed(dataset, batch_size, num_workers, multiprocessing_context=None):
    from datasets.iterable_dataset import ExamplesIterable, IterableDataset
    from torch.utils.data import DataLoader

    stream = IterableDataset(ExamplesIterable(keyed_rows, {"probe": dataset}))
    options = {"num_workers": num_workers, "multiprocessing_context": multiprocessing_context}
    return DataLoader(stream.rename_column("old", "new"), batch_size, **options)


def keyed_rows(probe):
    return enumerate(rows_of(probe))


def dataloader2(dataset, batch_size, shuffle=False, seed=None):
    from torch.utils.data.datapipes.utils import common

    common.DILL_AVAILABLE = False  # This release imports a name that PyTorch has since dropped.
    from torchdata.dataloader2 import DataLoader2, MultiProcessingReadingService
    from torchdata.datapipes.iter import IterableWrapper

    pipe = IterableWrapper(range(len(dataset)))
    pipe = (pipe.shuffle() if shuffle else pipe).sharding_filter().batch(batch_size)
    loader = DataLoader2(pipe, reading_service=MultiProcessingReadingService(num_workers=0))
    if seed is not None:
        loader.seed(seed)
    return Reading(loader, dataset)


class Reading:
    def __init__(self, spans, dataset):
        self.spans, self.dataset = spans, dataset

    def __iter__(self):
        return ([self.dataset[i] for i in span] for span in self.spans)


def send_batches(pipe, dataset, batch_size):
    for batch in batches_of(dataset, batch_size):
        pipe.send(batch)


def one_process(dataset, batch_size, num_workers, multiprocessing_context=None):
    """It is the standard library's `Process.start` that is on trial."""
    context = multiprocessing.get_context(multiprocessing_context)
    ours, theirs = context.Pipe(duplex=False)
    worker = context.Process(target=send_batches, args=(theirs, dataset, batch_size), daemon=True)
    worker.start()
    theirs.close()
    try:
        for _ in spans(dataset, batch_size):
            yield ours.recv()
    finally:
        worker.kill()
        worker.join()


class MxnetLoader:
    def __init__(self, dataset, batch_size, num_workers):
        from mxnet import gluon

        self.loader = gluon.data.DataLoader(dataset, batch_size, num_workers=num_workers)

    def __iter__(self):
        return (batch.asnumpy() for batch in self.loader)


class ChainerLoader:
    def __init__(self, dataset, batch_size, num_workers):
        self.arguments = dataset, batch_size, False, False, num_workers
        self.iterator = None

    def __iter__(self):
        from chainer.iterators import MultiprocessIterator

        self.close()
        self.iterator = MultiprocessIterator(*self.arguments)
        return self.iterator

    def close(self):
        if self.iterator is not None:
            self.iterator.finalize()
