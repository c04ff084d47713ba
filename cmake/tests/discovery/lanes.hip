#include <gtest/gtest.h>
#include <hip/hip_runtime.h>

__global__ void count_lanes(int *lanes) { *lanes = __popcll(__ballot(true)); }

TEST(Wave, HasAsManyLanesAsTheDeviceSays) {
  int *lanes, expected;
  ASSERT_EQ(hipDeviceGetAttribute(&expected, hipDeviceAttributeWarpSize, 0), hipSuccess);
  ASSERT_EQ(hipHostMalloc(&lanes, sizeof(int)), hipSuccess);
  count_lanes<<<1, 64>>>(lanes);
  ASSERT_EQ(hipDeviceSynchronize(), hipSuccess);
  EXPECT_EQ(*lanes, expected);
}
