#include <gtest/gtest.h>
#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <algorithm>
#include <random>
#include <vector>

TEST(RocThrust, SortsAsTheHostDoes) {
  std::vector<unsigned> keys(100'000), sorted(keys.size());
  std::generate(keys.begin(), keys.end(), std::mt19937(1));
  thrust::device_vector<unsigned> on_gpu(keys.begin(), keys.end());
  thrust::sort(on_gpu.begin(), on_gpu.end());
  thrust::copy(on_gpu.begin(), on_gpu.end(), sorted.begin());
  std::sort(keys.begin(), keys.end());
  EXPECT_EQ(sorted, keys);
}
