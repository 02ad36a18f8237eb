"""Skillicorn: which way to parallelise each algorithm"""

from studies import skillicorn_genetic, skillicorn_itemsets, skillicorn_networks
from studies.study import Study


def main(study: Study) -> None:
    for part in (skillicorn_itemsets, skillicorn_networks, skillicorn_genetic):
        part.main(study)
