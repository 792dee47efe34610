"""Maps cutrace over any number of traces on a Dask cluster. See docs/export.md."""
