"""The names in a machine profile of the libraries that reading a table may load. Each costs time and memory."""

ARROW = "arrow"
"""All of Arrow, and pandas with it if that is installed."""
ARROW_CSV = "arrow_csv"
"""Only Arrow's CSV parser."""
STORE_LIBRARIES = {"hdf5": "h5py", "zarr": "zarr"}
"""The library for each kind of store, which is also the name of its module."""
