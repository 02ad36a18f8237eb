"""How clusters are shown: the numbers of clusters that were compared, the sizes, and each cluster's profile.

A *profile* is a centre beside the mean of all rows. How far a feature *stands out* in it is their difference in
standard deviations of that feature, so that columns in any units can be compared.
"""

import numpy as np

from bspmine.algorithms.clustering.comparison import ClusterComparison
from bspmine.algorithms.display.labels import column_label, label
from bspmine.algorithms.display.parts import TERMINAL_ROWS, Bars, Curves, Heatmap, Listing, Part, Verbatim
from bspmine.backend.arrays import Array
from bspmine.data.times import time_text
from bspmine.preprocessing.features import Features

_MOST_CLUSTERS = 15
_NARROW_CLUSTERS = 3
"""The profiles of more clusters take the page's width."""
_MOST_FEATURES = 20
_MOST_TRAITS = 3
_LEAST_TRAIT = 0.25
"""A feature must stand out so far to be named as a trait of a cluster."""
_DARKEST = 1.5
"""A feature that stands out so far has the strongest colour."""
_TRAIT_LETTERS = 36
_LISTED_SIZES = 10


def comparison_parts(comparison: ClusterComparison) -> list[Part]:
    """Return a row for each number of clusters, the reason for the choice, and the two curves."""
    kept = comparison.kept
    rows = []
    for entry in comparison.compared:
        silhouette = "" if entry.silhouette is None else f"{entry.silhouette:.3f}"
        remark = "kept" if entry is kept else ""
        rows.append([f"{entry.clusters:,}", _inertia_text(entry.inertia), silhouette, remark, _sizes_text(entry.sizes)])
    listing = Listing(
        "the numbers of clusters",
        ["clusters", "inertia", "silhouette", "", "sizes"],
        rows,
        text_columns=(3, 4),
        marked=comparison.compared.index(kept),
        terminal_rows=len(rows),
        note=f"It {comparison.reason}.",
        is_wide=True,
    )

    clusters = [entry.clusters for entry in comparison.compared]
    silhouettes = [np.nan if entry.silhouette is None else entry.silhouette for entry in comparison.compared]
    inertias = [entry.inertia for entry in comparison.compared]
    marked = kept.clusters, "kept"
    return [
        listing,
        Verbatim("the choice", [comparison.reason], on_page=False),
        Curves("silhouette: higher is better", {"silhouette": (clusters, silhouettes)}, "clusters", marked=marked),
        Curves("inertia: look for an elbow", {"inertia": (clusters, inertias)}, "clusters", marked=marked),
    ]


def _inertia_text(inertia: float) -> str:
    return f"{inertia:,.0f}" if 1e5 <= inertia < 1e12 else f"{inertia:,.6g}"


def _sizes_text(sizes: list[int]) -> str:
    if len(sizes) > _LISTED_SIZES:
        return f"{max(sizes):,} to {min(sizes):,}"
    return "; ".join(f"{size:,}" for size in sorted(sizes, reverse=True))


def cluster_parts(features: Features, encoded_centres: Array, sizes: Array) -> list[Part]:
    """Return the sizes and the profiles of the largest clusters."""
    shares = sizes / (sizes.sum() or 1)
    largest = np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS]
    centres = features.to_table_units(encoded_centres[largest])
    mean = features.to_table_units(np.einsum("i,ij->j", shares, encoded_centres))
    category_shares = np.where(features.is_number, 0, mean).clip(0, 1)
    category_deviations = np.sqrt(category_shares * (1 - category_shares))
    deviations = np.where(features.is_number, features.per_feature(features.scale), category_deviations)
    standing_out = (centres - mean) / np.where(deviations > 0, deviations, np.inf)

    rows = []
    for cluster, of_cluster in zip(largest.tolist(), standing_out, strict=True):
        rows.append([str(cluster), f"{sizes[cluster]:,.0f}", f"{shares[cluster]:.1%}", _traits(features, of_cluster)])
    title = "the clusters" if len(sizes) <= TERMINAL_ROWS else "the largest clusters"
    listing = Listing(title, ["cluster", "rows", "share", "what sets it apart"], rows, text_columns=(3,), is_wide=True)

    profile_rows = []
    shades = []
    for feature in _largest(np.einsum("i,ij,ij->j", shares[largest], standing_out, standing_out), _MOST_FEATURES):
        values = [mean[feature], *centres[:, feature]]
        profile_rows.append([_name(features, feature), *(_value_text(features, feature, value) for value in values)])
        shades.append([0, *(standing_out[:, feature] / _DARKEST).tolist()])
    header = ["", "all rows", *(f"cluster {cluster}" for cluster in largest.tolist())]
    note = "A cell is a column's mean, or a category's share. Blue is above all rows, and orange below."
    if len(profile_rows) < features.width:
        note += f" These are the {len(profile_rows)} of {features.width:,} features that differ most."
    profiles = Heatmap("profiles", header, profile_rows, shades, note=note, is_wide=len(largest) > _NARROW_CLUSTERS)

    rows_of = {f"cluster {cluster}": sizes[cluster] for cluster in largest.tolist()}
    return [listing, profiles, Bars(f"rows in {title}", rows_of, ",.0f", in_terminal=False)]


def _largest(values: Array, n_wanted: int) -> list[int]:
    """Return the indices of the largest values, from the largest. Ties keep their order."""
    candidates = np.arange(len(values))
    if len(values) > n_wanted:
        candidates = np.flatnonzero(values >= np.partition(values, -n_wanted)[-n_wanted])
    return candidates[np.argsort(-values[candidates], kind="stable")[:n_wanted]].tolist()


def _traits(features: Features, standing_out: Array) -> str:
    """Return the few features that stand out most in a cluster. A category is named only if it is common there."""
    strengths = np.where(features.is_number, np.abs(standing_out), standing_out)
    traits = []
    for feature in _largest(strengths, _MOST_TRAITS):
        if strengths[feature] >= _LEAST_TRAIT:
            is_high = standing_out[feature] > 0
            name = label(_name(features, feature), _TRAIT_LETTERS)
            if not features.is_number[feature]:
                traits.append(f"often {name}")
            elif features.attributes[_attribute_of(features, feature)].time:
                traits.append(f"{'late' if is_high else 'early'} {name}")
            else:
                traits.append(f"{'high' if is_high else 'low'} {name}")
    return "; ".join(traits) or "near the mean of all rows"


def _attribute_of(features: Features, feature: int) -> int:
    return int(features.offsets.searchsorted(feature, "right")) - 1


def _name(features: Features, feature: int) -> str:
    """Return one feature's name, without making those of all."""
    attribute = _attribute_of(features, feature)
    column = features.attributes[attribute]
    name = column_label(column.name)
    if column.categories is None:
        return name
    code = feature - features.offsets[attribute]
    return f"{name}: {column.categories[code]}" if code < len(column.categories) else f"{name}: missing"


def _value_text(features: Features, feature: int, value: float) -> str:
    column = features.attributes[_attribute_of(features, feature)]
    if column.categories is not None:
        return f"{value:.0%}"
    if column.time:
        return time_text(round(value), column.time)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"
