"""The double speedup: the epochs to a target loss at each batch size, as the pilot expects them and as they are.

    python experiments/perceptrons_batch_sizes.py TABLE TARGET_COLUMN LOSS [--hidden WIDTHS]

The job as given has a batch of 256. The last lines are the batch sizes that `predict` advises on a stock cluster.
"""

import argparse

import bspmine
from bspmine.algorithms.neural.mlp import MLP
from bspmine.lazy import resolve
from bspmine.planning.jobs import Job
from bspmine.runtime import World, run


def compare(world: World, job: Job, options: dict[str, object]) -> None:
    table = bspmine.read_table(job.data, **job.reading)
    outlook = resolve(MLP.pilot)(world, job.open(), job.settings, 0, job.strategies, world.room).outlook("exemplar", 1)
    expected = {counts["B"]: counts["E"] for counts in outlook.variants.values()}
    print("| batch | epochs expected | epochs taken |\n|--:|--:|--:|")
    for batch in (16, 32, 64, 128, 256, 512, 1024, 2048):
        settings, _ = MLP.split_options(options | {"batch_size": batch})
        model = resolve(job.strategies[0].program)(world, table, settings)
        print(f"| {batch:,} | {expected.get(batch, '')} | {len(model.history)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, kind in (("table", str), ("target", str), ("loss", float)):
        parser.add_argument(name, type=kind)
    parser.add_argument("--hidden", default="100")
    given = parser.parse_args()
    options = {"target": given.target, "target_loss": given.loss, "hidden": given.hidden, "epochs": 1000}
    run(compare, Job.of(MLP, given.table, options, "exemplar", "cpu", None), options, n_ranks=1)
    plan = bspmine.predict(
        "mlp", given.table, strategy="exemplar", ranks=[1, 4, 16, 64], machine="infiniband", **options
    )
    print("", *plan.remarks, *(f"{each.ranks} ranks: {each.variant.flags}" for each in plan.predictions), sep="\n")


if __name__ == "__main__":
    main()
