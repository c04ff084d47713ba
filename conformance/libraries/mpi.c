// Two MPI ranks pass device buffers to each other, and check what arrives against the host.
//
// The messages grow, so that UCX locks its bounce buffers again and again with larger sizes. The
// largest go from device to device through IPC.
#include <hip/hip_runtime_api.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST = 1 << 20, GROWTH = 16, LEAD = 3 };

#define REQUIRE(condition) \
    do { \
        if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1); \
    } while (0)

static int rank, staging[MOST];

static int element(int owner, int index) { return owner ? 7 - index : 3 * index; }
static int first_ranks(int index) { return element(0, index); }
static int other_ranks(int index) { return element(!rank, index); }
static int sum(int index) { return element(0, index) + element(1, index); }

static void fill(int *device, int count) {
    for (int i = 0; i < count; i++) staging[i] = element(rank, i);
    REQUIRE(hipMemcpy(device, staging, count * sizeof *device, hipMemcpyHostToDevice) == hipSuccess);
}

static void check(const char *call, const int *device, int count, int expected(int)) {
    REQUIRE(hipMemcpy(staging, device, count * sizeof *device, hipMemcpyDeviceToHost) == hipSuccess);
    int wrong = 0;
    for (int i = 0; i < count; i++) wrong += staging[i] != expected(i);
    if (wrong) fprintf(stderr, "rank %d, %s: %d of %d are wrong\n", rank, call, wrong, count), exit(1);
}

static void exchange(int *mine, int *theirs, int count) {
    fill(mine, count);
    MPI_Allreduce(MPI_IN_PLACE, mine, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    check("MPI_Allreduce", mine, count, sum);

    fill(mine, count);
    MPI_Sendrecv(mine, count, MPI_INT, !rank, 0, theirs, count, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check("MPI_Sendrecv", theirs, count, other_ranks);

    MPI_Bcast(mine, count, MPI_INT, 0, MPI_COMM_WORLD);
    check("MPI_Bcast", mine, count, first_ranks);
}

int main(int argc, char **argv) {
    int ranks, gpus, *mine, *theirs;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    REQUIRE(ranks == 2);
    REQUIRE(hipGetDeviceCount(&gpus) == hipSuccess && hipSetDevice(rank % gpus) == hipSuccess);
    REQUIRE(hipMalloc((void **)&mine, (MOST + LEAD) * sizeof *mine) == hipSuccess);
    REQUIRE(hipMalloc((void **)&theirs, (MOST + LEAD) * sizeof *theirs) == hipSuccess);

    for (int lead = 0; lead <= LEAD; lead += LEAD)
        for (int count = 16; count <= MOST; count *= GROWTH) exchange(mine + lead, theirs + lead, count);
    MPI_Finalize();
}
