"""Repeat the papers' experiments, draw their figures, and say which claims hold on this machine.

    python experiments/papers.py [PAPER...] [--full] [--data FOLDER] [--out FOLDER]

Each paper gets a page and its figures in --out. The quick size takes seconds, and shows that all runs; judge by --full.
Ranks and threads go up to this machine's cores. Inside a SLURM allocation, ranks go up to its tasks.
"""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from common import machine
from studies.study import Study

PAPERS = "skillicorn", "zaki", "cudt", "cell", "ptfim"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("papers", nargs="*", metavar="PAPER", help=f"{', '.join(PAPERS)}; by default all")
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the public baskets and tables")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    if unknown := [name for name in options.papers if name.partition("_")[0] not in PAPERS]:
        parser.error(f"there is no paper {unknown[0]!r}; choose from {', '.join(PAPERS)}")
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.papers or PAPERS:
        paper = import_module(f"studies.{name}")
        with tempfile.TemporaryDirectory(dir=options.out) as scratch:
            study = Study(options.out, options.full, options.data, Path(scratch).resolve())
            study.say(f"# {paper.__doc__.splitlines()[0]}")
            study.say(f"Written by `python experiments/papers.py {name}{' --full' * options.full}` on {machine()}.")
            paper.main(study)
        study.save(name)


if __name__ == "__main__":
    main()
