# A project whose build runs its test program, to list the cases.

cmake_minimum_required(VERSION 3.21)
project(discovery LANGUAGES CXX HIP)
find_package(GTest REQUIRED)

add_executable(lanes lanes.hip)
target_link_libraries(lanes PRIVATE GTest::gtest_main)

enable_testing()
include(GoogleTest)
gtest_discover_tests(lanes DISCOVERY_TIMEOUT 120)
