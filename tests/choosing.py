"""What "auto" takes, for tests that give a family's data and settings themselves."""

from bspmine.execution.pipeline import settled


def auto_choice(world, family, data, settings):
    """Return the strategy's name and the reason. All ranks call this together."""
    return settled(world, family.name, family.choose(world, data, settings))
