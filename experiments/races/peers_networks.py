"""Networks trained by Adam in float32. Each returns its classes for the fresh rows.

The rows are standard already, so the peers need no scaler, though bspmine's time includes its own. PyTorch is eager,
with fused Adam, and slices its batches out of one shuffled copy.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from races.entry import Entry


def by_sklearn(entry: Entry, widths: list[int], batch: int, epochs: int) -> Any:
    from sklearn.neural_network import MLPClassifier

    unfitted = MLPClassifier(widths[1:-1], batch_size=batch, max_iter=epochs, alpha=0, random_state=0)
    entry.finish(model := entry.fitted(unfitted.fit, *entry.labelled()))
    return model.predict(entry.unseen())


def _by_torch(entry: Entry, start: Callable[[Any], Any], batch: int, epochs: int) -> Any:
    """`start(rows)` gives the network, its groups of weights, and what to make of rows before it sees them."""
    import torch

    def fit(X: Any, y: Any) -> Any:
        torch.manual_seed(0)
        network, groups, prepared = start(X)
        adam, rows, labels = torch.optim.Adam(groups, fused=True), prepared(torch.from_numpy(X)), torch.from_numpy(y)
        for _ in range(epochs):
            order = torch.randperm(len(X))
            for inputs, truth in zip(rows[order].split(batch), labels[order].split(batch), strict=True):
                adam.zero_grad()
                torch.nn.functional.cross_entropy(network(inputs), truth).backward()
                adam.step()
        return network, groups, prepared

    torch.set_flush_denormal(True)
    network, groups, prepared = entry.fitted(fit, *entry.labelled())
    entry.finish([each.detach().numpy() for group in groups for each in group["params"]])
    return network(prepared(torch.from_numpy(entry.unseen()))).argmax(dim=1).numpy()


def by_torch(entry: Entry, widths: list[int], batch: int, epochs: int) -> Any:
    from torch import nn

    def start(_: Any) -> Any:
        layers = [part for sizes in pairwise(widths) for part in (nn.Linear(*sizes), nn.ReLU(inplace=True))]
        for layer in layers[::2]:  # as the others start
            bound = (6 / sum(layer.weight.shape)) ** 0.5
            nn.init.xavier_uniform_(layer.weight)
            nn.init.uniform_(layer.bias, -bound, bound)
        network = nn.Sequential(*layers[:-1])
        return network, [{"params": list(network.parameters())}], lambda rows: rows

    return _by_torch(entry, start, batch, epochs)


def by_torch_rbf(entry: Entry, widths: list[int], batch: int, epochs: int) -> Any:
    """bspmine's network and rates, with all exponents from one `addmm`. faiss finds the first centres, in a sample."""
    import faiss
    import torch

    inputs, count, classes = widths

    def start(X: Any) -> Any:
        (search := faiss.Kmeans(inputs, count, niter=5, min_points_per_centroid=1)).train(X)
        centres, own = torch.from_numpy(search.centroids.copy()), search.obj[-1] / min(len(X), 256 * count)
        gaps = torch.cdist(centres, centres).square().topk(5, largest=False).values.sum(1) / 4
        logarithms, biases = -torch.log((gaps + own) / 2), torch.zeros(classes)
        heights = (2 * torch.rand(count, classes) - 1) / count**0.5
        parts = [each.requires_grad_() for each in (heights, centres, logarithms, biases)]

        def network(lifted: Any) -> Any:
            fall = -logarithms.exp()[:, None]
            neurons, tops = torch.cat([-2 * fall * centres, fall], 1), (fall * centres.square()).sum(1)
            return torch.addmm(biases, torch.addmm(tops, lifted, neurons.T).exp_(), heights)

        groups = [{"params": parts[:1], "lr": 0.1}, {"params": parts[1:], "lr": 0.01}]
        return network, groups, lambda rows: torch.column_stack([rows, rows.square().sum(1)])

    return _by_torch(entry, start, batch, epochs)
