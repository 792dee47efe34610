from cutrace.dask.runs import *  # noqa: F403
