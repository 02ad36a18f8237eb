"""A range of clusters: each run is the one for that k alone, and the silhouettes are scikit-learn's."""

import signal

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import silhouette_score

import bspmine
from bspmine.algorithms.clustering import KMEANS
from bspmine.algorithms.clustering.searches import KMeansSearch
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.algorithms.clustering.silhouette import mean_silhouette, pair_distances, sample_numbers
from bspmine.errors import InputError, StoppedError
from bspmine.runtime import Checkpoints, run
from tests.algorithms.clustering.ways import as_bytes, blobs, cluster
from tests.preprocessing.test_dense import share_of
from tests.support import command, record, refusal, succeeds

VALUES = blobs(400, clusters=4, spread=6)
NAMES = [strategy.name for strategy in KMEANS.strategies]


def sweep(values, strategy="rows", ranks=1, checkpoints=None, **options):
    settings = KMeansSettings.parse(**{"clusters": "2-5", "restarts": 2, **options})
    (chosen,) = KMEANS.strategies_named(strategy)
    return run(lambda world: KMEANS.mine(world, chosen, share_of(world, values), settings, checkpoints), n_ranks=ranks)


@pytest.mark.parametrize(
    ("X", "scale"),
    [(blobs(2500) + 1e6, False), (VALUES * [1, 10, 100, 1, 1], True), (sparse.csr_array(VALUES.clip(0)), False)],
    ids=["sampled", "scaled", "sparse"],
)
def test_each_k_has_its_own_run_s_figures_and_scikit_learn_s_silhouette(X, scale):
    fitted = bspmine.KMeans("1-5", scale=scale, random_state=7, n_ranks=2).fit(X)
    compared = fitted.model_.comparison.compared
    drawn = sample_numbers(X.shape[0], 1, seed=7)
    assert len(set(drawn)) == min(X.shape[0], 2000) == fitted.model_.comparison.sample_rows
    features = X if sparse.issparse(X) else (X - X.mean(axis=0)) / (X.std(axis=0) if scale else 1)

    alone = {k: bspmine.KMeans(k, scale=scale, random_state=7).fit(X) for k in range(1, 6)}
    assert [(entry.clusters, entry.inertia, entry.sizes) for entry in compared] == [
        (k, one.inertia_, np.bincount(one.labels_).tolist()) for k, one in alone.items()
    ]
    expected = {k: silhouette_score(features[drawn], alone[k].labels_[drawn]) for k in range(2, 6)}
    assert [entry.silhouette for entry in compared] == pytest.approx([None, *expected.values()], abs=1e-6)
    best = alone[max(expected, key=expected.get)]
    assert fitted.cluster_centers_.tobytes() == best.cluster_centers_.tobytes()
    assert fitted.labels_.tolist() == best.labels_.tolist()


@pytest.mark.parametrize("unit", [1, 1e-150, 1e140])
def test_lone_and_repeated_rows_count_as_in_scikit_learn_in_any_unit(unit):
    rows = np.array([[0.0], [0], [0], [0], [5], [6], [40]])
    labels = np.array([0, 0, 3, 3, 7, 7, 9])
    assert mean_silhouette(pair_distances(rows * unit), labels) == pytest.approx(silhouette_score(rows, labels))


@pytest.mark.parametrize("strategy", NAMES)
@pytest.mark.parametrize(("values", "ranks", "options"), [(VALUES, 3, {"holdout": "20%"}), (VALUES[:5], 7, {})])
def test_the_same_on_any_ranks_under_any_strategy(strategy, values, ranks, options):
    one = sweep(values, **options)
    many = sweep(values, strategy, ranks, **options)
    assert (as_bytes(many), many.result.comparison) == (as_bytes(one), one.result.comparison)
    kept = len(one.result.sizes)
    assert as_bytes(one) == as_bytes(cluster(values, clusters=kept, restarts=2, **options))


@pytest.mark.parametrize(("strategy", "every_seconds"), [("rows", 600), ("restarts", 600), ("centroids", 0)])
def test_a_signal_at_any_step_stops_it_and_it_goes_on_from_there(tmp_path, monkeypatch, strategy, every_seconds):
    """The signal comes in every step, so each call makes one more."""
    options = {"clusters": "2-4", "iterations": 2, "restarts": 1}
    whole = sweep(VALUES, strategy, **options)
    checkpoints = Checkpoints(tmp_path / "state.npz", "blobs", every_seconds)
    move_centres = KMeansSearch.move_centres
    moves = []

    def signalled(search, sums):
        moves.append(len(search.centres))
        signal.raise_signal(signal.SIGUSR1)
        move_centres(search, sums)

    monkeypatch.setattr(KMeansSearch, "move_centres", signalled)
    n_stops = 0
    resumed = None
    while resumed is None:
        try:
            resumed = sweep(VALUES, strategy, checkpoints=checkpoints, **options)
        except StoppedError:
            n_stops += 1
    assert n_stops >= 2
    assert moves == [4, 4, 3, 3, 2, 2]
    assert (as_bytes(resumed), resumed.result.comparison) == (as_bytes(whole), whole.result.comparison)


def test_a_checkpoint_after_the_last_run_gives_the_model(tmp_path):
    checkpoints = Checkpoints(tmp_path / "state.npz", "blobs", every_seconds=0)
    whole = sweep(VALUES, checkpoints=checkpoints, iterations=2)
    resumed = sweep(VALUES, ranks=2, checkpoints=checkpoints, iterations=2)
    assert (as_bytes(resumed), resumed.result.comparison) == (as_bytes(whole), whole.result.comparison)
    assert "sums" in whole.trace.by_label() and "sums" not in resumed.trace.by_label()


def test_a_job_of_one_k_keeps_its_identity():
    assert KMeansSettings.parse(clusters="5").identity() == {"clusters": "5", "seed": "0"}
    assert KMeansSettings.parse(clusters="8-8").identity() == {"seed": "0"}
    assert KMeansSettings.parse(clusters="2-8").identity() == {"clusters": "2-8", "seed": "0"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"clusters": "9-2"}, "give 2-9"),
        ({"clusters": "0-3"}, "from 1 to"),
        ({"clusters": "2..5"}, "a range such as 2-10"),
        ({"clusters": "2-500"}, "narrower"),
        ({"init": VALUES[:5], "restarts": 1}, "one number of clusters"),
        ({"clusters": "399-401"}, "more than the 400 rows"),
    ],
)
def test_a_range_that_cannot_be_compared_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        sweep(VALUES, **options)


def test_the_command_predicts_it_shows_it_and_stores_it(tmp_path):
    np.savetxt(tmp_path / "t.csv", VALUES, delimiter=",")
    job = ["kmeans", "t.csv", "--clusters", "2-6", "--strategy", "rows"]
    succeeds(command("predict", *job, "--machine=workstation", "--ranks=2", "--out=plan", cwd=tmp_path))
    printed = succeeds(
        command("run", *job, "-n2", "--transport=threads", "--prediction=plan", "--out=run", cwd=tmp_path)
    )
    model = bspmine.load(tmp_path / "run")
    assert model.comparison == sweep(VALUES, clusters="2-6", restarts=1).result.comparison
    assert f"keeps 4 clusters, which have the highest silhouette, {model.comparison.kept.silhouette:.3f}" in printed
    assert str(model.display()) in printed

    (estimate,) = bspmine.load(tmp_path / "plan").predictions
    measured = record(tmp_path / "run")
    assert {name: estimate.counts[name] for name in "kIAM"} == pytest.approx({n: measured["counts"][n] for n in "kIAM"})
    assert estimate.supersteps == pytest.approx(measured["supersteps"], rel=0.25)
    assert "another job" in refusal(command("run", *job[:3], "6", "--prediction=plan", "--out=other", cwd=tmp_path))
