from cutrace.dask.job import *  # noqa: F403
