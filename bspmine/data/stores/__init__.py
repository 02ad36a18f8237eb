"""Read tables from *stores*: files of HDF5, and so of NetCDF-4, and folders of Zarr. Each holds arrays in groups.

1. `opening.open_store` gives either kind as an `arrays.Store`. Only `hdf5` imports h5py, and only `zarr_folder` zarr.
2. `choosing.choose_arrays` finds the arrays that make up the table, or asks for `--dataset`.
3. `fields.store_file` names their columns, and `conventions` says what their values stand for.
4. `batches.BatchReader` reads a rank's rows, and `numbers` and `to_arrow` decode them.
"""
