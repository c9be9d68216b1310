"""One pipeline of stages on many files, on this machine's cores or a Dask cluster."""

from neurocli.api.batch.run import Tally, batch

__all__ = ["Tally", "batch"]
