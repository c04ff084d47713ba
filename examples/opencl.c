// OpenCL: builds a kernel that sums in local memory, runs it on the first GPU, and compares with the host.

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { GROUPS = 100, WIDTH = 256 };

static const char *source =
    "kernel void sum_squares(global const int *values, global int *sums, local int *partial) {\n"
    "  size_t item = get_local_id(0);\n"
    "  partial[item] = values[get_global_id(0)] * values[get_global_id(0)];\n"
    "  for (size_t step = get_local_size(0) / 2; step > 0; step /= 2) {\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    if (item < step) partial[item] += partial[item + step];\n"
    "  }\n"
    "  if (item == 0) sums[get_group_id(0)] = partial[0];\n"
    "}\n";

static void check(cl_int status, int line) {
  if (status == CL_SUCCESS) return;
  fprintf(stderr, "OpenCL error %d at line %d\n", status, line);
  exit(1);
}

#define CHECK(status) check(status, __LINE__)

int main(void) {
  static int values[GROUPS * WIDTH], sums[GROUPS];
  for (int i = 0; i < GROUPS * WIDTH; i++) values[i] = i % 1001 - 500;

  cl_platform_id platform;
  cl_device_id device;
  cl_int status;
  char name[256];
  CHECK(clGetPlatformIDs(1, &platform, NULL));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL));
  CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  CHECK(status);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
  CHECK(status);

  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
  CHECK(status);
  CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, "sum_squares", &status);
  CHECK(status);

  cl_mem input = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, &status);
  CHECK(status);
  cl_mem output = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof sums, NULL, &status);
  CHECK(status);
  CHECK(clSetKernelArg(kernel, 0, sizeof input, &input));
  CHECK(clSetKernelArg(kernel, 1, sizeof output, &output));
  CHECK(clSetKernelArg(kernel, 2, WIDTH * sizeof(int), NULL));
  size_t grid = GROUPS * WIDTH, group = WIDTH;
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &grid, &group, 0, NULL, NULL));
  CHECK(clEnqueueReadBuffer(queue, output, CL_TRUE, 0, sizeof sums, sums, 0, NULL, NULL));

  int wrong = 0;
  for (int i = 0; i < GROUPS * WIDTH; i++) sums[i / WIDTH] -= values[i] * values[i];
  for (int i = 0; i < GROUPS; i++) wrong += sums[i] != 0;
  printf("OpenCL on %s: %d results are wrong\n", name, wrong);
  return wrong != 0;
}
