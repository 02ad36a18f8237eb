"""Apply a stored model to new data, from files to a file."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bspmine.algorithms.family import AnyFamily
from bspmine.algorithms.inference import Inference
from bspmine.data.finding import find_files
from bspmine.data.writers import Field, RowWriter, is_parquet, load_parquet_writer, open_writer
from bspmine.errors import InputError
from bspmine.execution.destinations import check_output_file, writing_output
from bspmine.execution.outputs import check_inputs
from bspmine.execution.pipeline import on_first_rank
from bspmine.execution.resources import Resources
from bspmine.execution.stored_models import StoredModel, find_model
from bspmine.options import given_for
from bspmine.options.values import flag
from bspmine.runtime.budget_agreement import agree_on_budget
from costmodel.files import naming

if TYPE_CHECKING:
    from bspmine.runtime import World


@dataclass(frozen=True)
class ApplyJob:
    """What `bspmine apply` was asked to do.

    `options` are those of the model's family and of reading that the user gave. `plugin` is the family that the user
    named, if the model is a plug-in's.
    """

    model: Path
    data: str
    out: Path
    options: Mapping[str, Any]
    overwrite: bool = False
    resources: Resources = field(default_factory=Resources)
    plugin: AnyFamily | None = None


def check(job: ApplyJob) -> StoredModel:
    """Refuse what can be refused before the model is loaded."""
    stored = find_model(job.model)
    family = stored.family(job.plugin)
    declared = _inference_of(family).options
    known = {option.name for option in (*declared.options(), *family.data.options)}
    for name, value in job.options.items():
        if name not in known and value != []:
            raise InputError(f"{flag(name)} has no meaning for a model of {family.name}; leave it out")
    declared.parse(**given_for(declared.options(), job.options))

    inputs = [file.path for file in find_files(job.data)]
    check_inputs(job.out.parent, [job.out.name], [*inputs, *stored.files])
    check_output_file(job.out, "apply", job.overwrite)
    return stored


def _inference_of(family: AnyFamily) -> Inference[Any, Any, Any, Any]:
    if family.inference is None:
        raise InputError(f"bspmine cannot apply {family.name}, which has no `apply`; `bspmine.load` opens its result")
    return family.inference


def apply_model(world: "World", job: ApplyJob, say: Callable[[str], None]) -> None:
    """Write the model's predictions for the new data. Each rank writes those for its shard."""
    from bspmine.data.joining import join_parquet, join_text

    stored = on_first_rank(world, lambda: check(job), "model")
    family = stored.family(job.plugin)
    inference = _inference_of(family)
    options = inference.options.parse(**given_for(inference.options.options(), job.options))
    reading = given_for(family.data.options, job.options)
    model = family.open_model(stored.path) if stored.run is None else inference.load(stored.path, stored.run.result)
    source = on_first_rank(world, lambda: inference.open(model, job.data, options, reading), "source")

    # All code is loaded before the budget is agreed, since it counts against that.
    family.data.prepare(source)
    inference.load_code()
    if is_parquet(job.out.name):
        load_parquet_writer()
    agree_on_budget(world, job.resources.memory, job.resources.scratch)

    data = family.data.read(world, source)
    if world.rank == 0:
        say(f"{source.name}: {data}")
    with ExitStack() as stack:
        draft = on_first_rank(world, lambda: stack.enter_context(writing_output(job.out, "apply")), "draft")
        part = _part_of(draft, world.rank)
        if world.rank > 0:
            stack.callback(part.unlink, missing_ok=True)
        writers: list[RowWriter] = []

        def start_file(fields: Sequence[Field]) -> RowWriter:
            writer = open_writer(job.out.name, part, fields, world.rank == 0, world.budget)
            stack.callback(writer.close)
            writers.append(writer)
            return writer

        with naming(job.out):
            inference.predict(world, model, data, options, start_file)
            writers[0].finish()
            if world.size > 1:
                join = join_parquet if is_parquet(job.out.name) else join_text
                join(world, part, draft)
    if world.rank == 0:
        say(f"applied {model}\nwrote {job.out}")


def _part_of(draft: Path, rank: int) -> Path:
    return draft.with_suffix(f".{rank}") if rank else draft
