"""The perceptron against scikit-learn's and PyTorch's: two epochs of Adam in float32, on one core.

    python experiments/perceptrons_vs_peers.py [--rounds N]

The rows are arrays in memory, labelled by a random network. They are standard already, so the peers need no scaler,
though bspmine's time includes its own. PyTorch is eager, with fused Adam, and slices its batches out of one shuffled
copy. The sides alternate, and each one's median counts. bspmine must be as accurate on fresh rows, to within a point.
"""

import argparse
import os
import statistics
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from common import CORES, machine, summarise, timed
from threadpoolctl import threadpool_limits

import bspmine

SHAPES = ((32, 64, 64, 10), 64, 200_000), ((60, 128, 128, 10), 256, 200_000), ((256, 512, 512, 10), 1024, 50_000)
EPOCHS, FRESH = 2, 50_000


def labelled(rows: int, columns: int, classes: int = 10) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns), np.float32)
    hidden = np.tanh(X @ random.standard_normal((columns, 24)) / np.sqrt(columns))
    return X, (hidden @ random.standard_normal((24, classes))).argmax(axis=1)


def by_estimator(kind: Any, X: Any, y: Any, widths: tuple[int, ...], batch: int) -> Callable[[Any], Any]:
    return kind(widths[1:-1], batch_size=batch, max_iter=EPOCHS, alpha=0, random_state=0).fit(X, y).predict


def by_torch(X: Any, y: Any, widths: tuple[int, ...], batch: int) -> Callable[[Any], Any]:
    import torch

    torch.manual_seed(0)
    layers = [part for sizes in pairwise(widths) for part in (torch.nn.Linear(*sizes), torch.nn.ReLU(inplace=True))]
    network, rows, labels = torch.nn.Sequential(*layers[:-1]), torch.from_numpy(X), torch.from_numpy(y)
    for layer in layers[::2]:  # as the others start
        torch.nn.init.xavier_uniform_(layer.weight)
        bound = np.sqrt(6 / sum(layer.weight.shape))
        torch.nn.init.uniform_(layer.bias, -bound, bound)
    adam = torch.optim.Adam(network.parameters(), fused=True)
    for _ in range(EPOCHS):
        order = torch.randperm(len(X))
        for inputs, truth in zip(rows[order].split(batch), labels[order].split(batch), strict=True):
            adam.zero_grad()
            torch.nn.functional.cross_entropy(network(inputs), truth).backward()
            adam.step()
    return lambda X: network(torch.from_numpy(X)).argmax(dim=1).numpy()


def race(learners: dict[str, Any], widths: tuple[int, ...], batch: int, rows: int, rounds: int) -> list[float]:
    X, y = labelled(rows + FRESH, widths[0])
    times, accuracy = {name: [] for name in learners}, {}
    for name, learn in list(learners.items()) * rounds:
        seconds, predict = timed(partial(learn, X[:rows], y[:rows], widths, batch))
        times[name].append(seconds)
        accuracy[name] = accuracy.get(name) or np.mean(predict(X[rows:]) == y[rows:])
    if max(accuracy.values()) - accuracy["bspmine"] > 0.01:
        raise SystemExit(f"bspmine's model is worse: {accuracy}")
    ours, *peers = medians = [statistics.median(each) for each in times.values()]
    cells = (f"{seconds:.2f} ({score:.1%}) |" for seconds, score in zip(medians, accuracy.values(), strict=True))
    print(f"| {'-'.join(map(str, widths))}, {batch:,}, {rows:,} |", *cells, f"{min(peers) / ours:.2f} |")
    return [min(peers) / ours]


def main() -> None:
    from sklearn.neural_network import MLPClassifier

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    os.sched_setaffinity(0, CORES[:1])
    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    learners = {
        "bspmine": partial(by_estimator, bspmine.MLPClassifier),
        "scikit-learn": partial(by_estimator, MLPClassifier),
        "PyTorch": by_torch,
    }
    for learn in learners.values():  # loads all libraries
        learn(*labelled(500, 4), (4, 8, 10), 50)
    print(f"{machine()}\n\n| layers, batch, rows | {' | '.join(learners)} | ratio |\n|---|--:|--:|--:|--:|")
    with threadpool_limits(1):
        summarise([race(learners, *shape, rounds) for shape in SHAPES], 3)


if __name__ == "__main__":
    main()
