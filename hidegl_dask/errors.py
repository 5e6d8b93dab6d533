"""The errors that a user can mend. The command line prints them without a traceback."""


class InputError(ValueError):
    """The features, labels, settings or paths cannot be used as they were given."""


class ClusterError(RuntimeError):
    """The cluster cannot run this job: it is lost, or lacks workers, memory or this version."""
