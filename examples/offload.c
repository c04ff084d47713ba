// OpenMP offload: a loop, a reduction and nested teams on the GPU, compared with the host.

#include <omp.h>
#include <stdio.h>

enum { ROWS = 64, COLUMNS = 1000, COUNT = ROWS * COLUMNS };

static int values[COUNT];
static long row_sums[ROWS];

int main(void) {
  int on_host = 1;
  long total = 0;

#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();

#pragma omp target data map(from : values, row_sums)
  {
#pragma omp target teams distribute parallel for reduction(+ : total)
    for (int i = 0; i < COUNT; i++) {
      values[i] = i * 7 % 1001;
      total += values[i];
    }

#pragma omp target teams distribute
    for (int row = 0; row < ROWS; row++) {
      long sum = 0;
#pragma omp parallel for reduction(+ : sum)
      for (int column = 0; column < COLUMNS; column++) sum += values[row * COLUMNS + column];
      row_sums[row] = sum;
    }
  }

  int wrong = 0;
  for (int i = 0; i < COUNT; i++) {
    wrong += values[i] != i * 7 % 1001;
    row_sums[i / COLUMNS] -= i * 7 % 1001;
    total -= i * 7 % 1001;
  }
  for (int row = 0; row < ROWS; row++) wrong += row_sums[row] != 0;
  wrong += total != 0;
  printf("OpenMP on the %s: %d results are wrong\n", on_host ? "host" : "GPU", wrong);
  return on_host || wrong;
}
