"""A perceptron on sparse matrices against scikit-learn's, at equal settings and on one thread.

    python experiments/sparse_perceptron.py speed [--rows N] [--columns N] [--entries N] [--epochs N]
    python experiments/sparse_perceptron.py accuracy FOLDER_OF_TABLES

Both have 100 ReLU neurons, and Adam at a batch of 200.

`speed` trains on made-up documents, whose words follow Zipf's law and depend on one of four topics. It gives CPU
seconds, and fails unless bspmine is about as accurate as scikit-learn on fresh documents.

`accuracy` gives the percentage of held-out rows that are right, as a mean over three splits. bspmine is also given
the same rows as a dense array, all of whose columns it standardises. The tables are UCI's adult through
`OneHotEncoder`, and the TF-IDF of the installed SciPy's docstrings, each of which is labelled with its subpackage.
"""

import argparse
import ast
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from common import machine
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import bspmine

N_TOPICS = 4
TOPIC_FRACTION = 0.1
"""So many of a document's words come from its topic's own ranking of the words, and the others from a common one."""
N_FRESH_ROWS = 10_000
ACCURACY_SLACK = 0.02
DOCSTRING_WORDS = 40
N_SPLITS = 3

Examples = tuple[Any, np.ndarray]


def made_up_documents(n_rows: int, n_columns: int, n_words: int) -> Examples:
    """Return the TF-IDF of documents with so many words, as float32, and their topics."""
    random = np.random.default_rng(0)
    frequencies = 1 / (10 + np.arange(n_columns))
    ranks = random.choice(n_columns, (n_rows, n_words), p=frequencies / frequencies.sum())
    topics = random.integers(N_TOPICS, size=n_rows)
    rankings = np.array([random.permutation(n_columns) for _ in range(N_TOPICS + 1)])
    sources = np.where(random.random(ranks.shape) < TOPIC_FRACTION, topics[:, None], N_TOPICS)
    places = np.repeat(np.arange(n_rows), n_words), rankings[sources, ranks].ravel()
    counts = sparse.csr_matrix((np.ones(ranks.size, np.float32), places), (n_rows, n_columns))
    return TfidfTransformer().fit_transform(counts), topics


def one_hot_adult(folder: Path) -> Examples:
    frame = bspmine.read_table(folder / "adult.data", target="last").to_pandas()
    coding = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
        sparse_threshold=1,
    )
    return coding.fit_transform(frame.iloc[:, :-1]), frame.iloc[:, -1].to_numpy()


def scipy_docstrings() -> Examples:
    """Return the TF-IDF of the first words of each distinct docstring, and its subpackage."""
    root = Path(scipy.__file__).parent
    subpackages = {}
    for path in sorted(root.glob("[a-z]*/**/*.py")):
        if "tests" in path.parts:
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and (text := ast.get_docstring(node)):
                subpackages[" ".join(text.split()[:DOCSTRING_WORDS])] = path.relative_to(root).parts[0]
    return TfidfVectorizer().fit_transform(list(subpackages)), np.array(list(subpackages.values()))


def cpu_timed(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    began = time.process_time()
    result = call(*arguments)
    return time.process_time() - began, result


def speed(options: argparse.Namespace) -> None:
    X, y = made_up_documents(options.rows + N_FRESH_ROWS, options.columns, options.entries)
    seen, fresh, known, truth = train_test_split(X, y, test_size=N_FRESH_ROWS, shuffle=False)
    bspmine.MLPClassifier(max_iter=1, n_ranks=1).fit(seen[:50], known[:50]).predict(fresh[:50])  # It loads the code.
    print(f"{options.rows:,} rows of {options.columns:,} columns with {seen.nnz:,} entries, on {machine()}\n")
    print("| tool | fit | predict | right |\n|---|--:|--:|--:|")
    networks = {
        "bspmine": bspmine.MLPClassifier(max_iter=options.epochs, n_ranks=1),
        "scikit-learn": MLPClassifier(max_iter=options.epochs, random_state=0),
    }
    accuracies = []
    for name, network in networks.items():
        fit_seconds, _ = cpu_timed(network.fit, seen, known)
        predict_seconds, _ = cpu_timed(network.predict, seen)
        accuracies.append(network.score(fresh, truth))
        print(f"| {name} | {fit_seconds:.2f} s | {predict_seconds:.2f} s | {accuracies[-1]:.2%} |", flush=True)
    ours, theirs = accuracies
    if ours < theirs - ACCURACY_SLACK:
        sys.exit("bspmine is less accurate than scikit-learn")


def accuracy(options: argparse.Namespace) -> None:
    print("| table | bspmine | bspmine, dense | scikit-learn |\n|---|--:|--:|--:|")
    for name, (X, y) in {"adult, one-hot": one_hot_adult(options.folder), "docstrings": scipy_docstrings()}.items():
        scores = []
        for seed in range(N_SPLITS):
            seen, fresh, known, truth = train_test_split(X, y, test_size=0.2, random_state=seed)
            same = {"max_iter": 40, "random_state": seed}
            networks = (
                bspmine.MLPClassifier(**same, n_ranks=1).fit(seen, known),
                bspmine.MLPClassifier(**same, n_ranks=1).fit(seen.toarray(), known),
                MLPClassifier(**same).fit(seen, known),
            )
            scores.append([network.score(fresh, truth) for network in networks])
        print(f"| {name} |", *(f"{score:.2f} |" for score in 100 * np.mean(scores, axis=0)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    of_speed = commands.add_parser("speed")
    for flag, default in (("--rows", 100_000), ("--columns", 20_000), ("--entries", 50), ("--epochs", 2)):
        of_speed.add_argument(flag, type=int, default=default)
    of_speed.set_defaults(run=speed)
    of_accuracy = commands.add_parser("accuracy")
    of_accuracy.add_argument("folder", type=Path)
    of_accuracy.set_defaults(run=accuracy)

    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    with threadpool_limits(1):
        options.run(options)


if __name__ == "__main__":
    main()
