"""Every algorithm beside its fastest peers, from a file to a saved result.

    python experiments/scoreboard.py [ALGORITHM...] [--rounds N] [--scale SHARE] [--data FOLDER] [--out FOLDER]

It writes scoreboard.md and its picture, and fails if an answer disagrees. `make peers` installs the peers.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from common import machine
from pages import Page
from races import board, limits
from races.cases import RACES, Ground


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("algorithms", nargs="*", metavar="ALGORITHM", help=f"{', '.join(RACES)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="the share of the usual rows to generate")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the public baskets and tables")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    if unknown := set(options.algorithms) - RACES.keys():
        parser.error(f"there is no algorithm {min(unknown)!r}; choose from {', '.join(RACES)}")
    races, ceilings = [], limits.measure()
    with tempfile.TemporaryDirectory() as folder:
        ground = Ground(options.data.resolve(), Path(folder), options.scale)
        for race in (race for name in options.algorithms or RACES for race in RACES[name](ground)):
            race.run(options.rounds)
            races.append(race)
            print(
                f"{race.algorithm}: {race.title}: {race.ratio('algorithm'):.2f}, {race.ratio('whole'):.2f}", flush=True
            )
    page = Page(options.out)
    page.say("# The scoreboard")
    page.say(f"Written by `python experiments/scoreboard.py` on {machine()}.")
    board.write(page, races, {name: max(rate, ceilings[name]) for name, rate in limits.measure().items()})
    page.save("scoreboard")
    if wrong := [race.title for race in races if not race.judge.accepts(race.scores)]:
        sys.exit(f"the answers disagree on {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
