// The MPI calls that each of World's exchanges makes, for SimGrid to time. Arguments: pairs of collective and bytes.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void meet(void) {
    long header[7] = {0};
    MPI_Allreduce(MPI_IN_PLACE, header, 7, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
}

// `bytes` is the whole array: each rank's for a reduction, a shift and an all-to-all, and all ranks' for a gather.
static void exchange(const char* name, int bytes, int rank, int p, char* from, char* to) {
    meet();
    if (!strcmp(name, "allreduce")) MPI_Allreduce(from, to, bytes / 8, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (!strcmp(name, "broadcast")) MPI_Bcast(from, bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (!strcmp(name, "allgather")) MPI_Allgather(from, bytes / p, MPI_BYTE, to, bytes / p, MPI_BYTE, MPI_COMM_WORLD);
    if (!strcmp(name, "shift"))
        MPI_Sendrecv(from, bytes, MPI_BYTE, (rank + 1) % p, 0, to, bytes, MPI_BYTE, (rank + p - 1) % p, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!strcmp(name, "alltoall")) {
        MPI_Alltoall(from, 1, MPI_LONG, to, 1, MPI_LONG, MPI_COMM_WORLD);
        meet();
        MPI_Alltoall(from, bytes / p, MPI_BYTE, to, bytes / p, MPI_BYTE, MPI_COMM_WORLD);
    }
}

int main(int count, char** words) {
    int rank, p;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &p);
    char *from = SMPI_SHARED_MALLOC(1 << 21), *to = SMPI_SHARED_MALLOC(1 << 21);
    for (int i = 1; i + 1 < count; i += 2) {
        meet();
        double began = MPI_Wtime();
        exchange(words[i], atoi(words[i + 1]), rank, p, from, to);
        double seconds = MPI_Wtime() - began;
        MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        if (rank == 0) printf("%.9f\n", seconds);
    }
    MPI_Finalize();
}
