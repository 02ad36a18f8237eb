"""The exceptions that bspmine raises on purpose."""


class InputError(ValueError):
    """The user's data or options are at fault. The message is one line: the place, the cause, the remedy."""


class SuperstepMismatchError(RuntimeError):
    """The ranks of a group did not reach the same exchange."""


class StoppedError(RuntimeError):
    """A signal ended the run at a step's boundary, after its state was saved."""
