"""The MPI transport. Importing a module of this package starts MPI."""
