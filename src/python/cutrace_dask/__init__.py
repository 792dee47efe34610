"""The older name of `cutrace.dask`."""
