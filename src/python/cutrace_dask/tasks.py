from cutrace.dask.tasks import *  # noqa: F403
