# A project that knows only ROCm's libraries and GoogleTest.

cmake_minimum_required(VERSION 3.21)
project(libraries LANGUAGES CXX HIP)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_HIP_STANDARD 17)
find_package(GTest REQUIRED)
find_package(rocblas REQUIRED)
find_package(rocthrust REQUIRED)

add_executable(sort sort.hip)
target_link_libraries(sort PRIVATE roc::rocthrust GTest::gtest_main)

# The host's compiler builds and links this one.
add_executable(product product.cpp)
target_link_libraries(product PRIVATE roc::rocblas GTest::gtest_main)

enable_testing()
include(GoogleTest)
gtest_discover_tests(sort DISCOVERY_TIMEOUT 120)
gtest_discover_tests(product DISCOVERY_TIMEOUT 120)
