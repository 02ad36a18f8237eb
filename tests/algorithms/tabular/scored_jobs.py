"""Jobs on files that are read, mined and scored as the command does it, on ranks that are threads."""

from bspmine.algorithms import FAMILIES
from bspmine.execution.jobs import Job
from bspmine.execution.pipeline import Plan, mine
from bspmine.runtime import run


def scored_model(algorithm, path, ranks=1, **options):
    job = Job.of(FAMILIES[algorithm], path, threads=1, **options)
    source = job.open()

    def program(world):
        mined = mine(world, job, Plan(lambda world, layout: job.family.data.read(world, source, layout)))
        return job.family.evaluate(world, mined.result, mined.data, job.settings, job.reading)[0]

    return run(program, n_ranks=ranks).result
