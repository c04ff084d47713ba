// Each rank has a GPU, and takes turns with RCCL and MPI on the same device buffers. What each
// call leaves there is compared with the host's arithmetic.
#include <hip/hip_runtime_api.h>
#include <mpi.h>
#include <rccl/rccl.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST = 1 << 18, GROWTH = 64 };

// All three libraries return 0 for success.
#define TRY(call) \
    do { \
        int error = (call); \
        if (error) fprintf(stderr, "rank %d: %s gave %d\n", rank, #call, error), exit(1); \
    } while (0)

static int rank, ranks, staging[MOST];

static int element(int owner, int index) { return (owner + 1) * (index % 1009) - 7 * owner; }
static int mine(int index) { return element(rank, index); }
static int previous(int index) { return element((rank + ranks - 1) % ranks, index); }

static int sum(int index) {
    int total = 0;
    for (int owner = 0; owner < ranks; owner++) total += element(owner, index);
    return total;
}

static int sum_of_sums(int index) { return ranks * sum(index); }

static int greatest(int index) {
    int most = element(0, index);
    for (int owner = 1; owner < ranks; owner++)
        if (element(owner, index) > most) most = element(owner, index);
    return most;
}

static void check(const char *step, const int *device, int count, int expected(int)) {
    TRY(hipMemcpy(staging, device, count * sizeof *device, hipMemcpyDeviceToHost));
    int wrong = 0;
    for (int i = 0; i < count; i++) wrong += staging[i] != expected(i);
    if (wrong) fprintf(stderr, "rank %d, %s: %d of %d are wrong\n", rank, step, wrong, count), exit(1);
}

static void exchange(ncclComm_t gpus, hipStream_t stream, int *first, int *second, int count) {
    for (int i = 0; i < count; i++) staging[i] = mine(i);
    TRY(hipMemcpy(first, staging, count * sizeof *first, hipMemcpyHostToDevice));

    TRY(ncclAllReduce(first, second, count, ncclInt, ncclSum, gpus, stream));
    TRY(hipStreamSynchronize(stream));
    check("RCCL's sum", second, count, sum);

    TRY(MPI_Allreduce(MPI_IN_PLACE, second, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    check("MPI's sum", second, count, sum_of_sums);

    TRY(MPI_Sendrecv(first, count, MPI_INT, (rank + 1) % ranks, 0, second, count, MPI_INT,
                     (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    check("MPI's ring", second, count, previous);

    TRY(ncclAllReduce(second, second, count, ncclInt, ncclMax, gpus, stream));
    TRY(hipStreamSynchronize(stream));
    check("RCCL's maximum", second, count, greatest);
}

int main(int argc, char **argv) {
    TRY(MPI_Init(&argc, &argv));
    TRY(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    TRY(MPI_Comm_size(MPI_COMM_WORLD, &ranks));
    TRY(hipSetDevice(rank));

    ncclUniqueId id;
    ncclComm_t gpus;
    if (rank == 0) TRY(ncclGetUniqueId(&id));
    TRY(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD));
    TRY(ncclCommInitRank(&gpus, ranks, id, rank));

    hipStream_t stream;
    int *first, *second;
    TRY(hipStreamCreate(&stream));
    TRY(hipMalloc((void **)&first, sizeof staging));
    TRY(hipMalloc((void **)&second, sizeof staging));
    for (int count = 1; count <= MOST; count *= GROWTH) exchange(gpus, stream, first, second, count);

    TRY(ncclCommDestroy(gpus));
    TRY(MPI_Finalize());
    printf("rank %d of %d is right\n", rank, ranks);
}
