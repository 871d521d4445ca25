"""The ways in: REST, the command line, the Kubernetes extender, the simulator and Dask. Internal."""
