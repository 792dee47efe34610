from cutrace.dask.__main__ import main

main()
