// Maps a GPU's doorbells. With an argument, it finds the C library's functions on that library's handle.

#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

extern volatile int maps_seen, unmaps_seen;

#define CALL(name) (library ? (typeof(name) *)dlsym(library, #name) : name)

int main(int count, char **arguments) {
  void *library = count > 1 ? dlopen(arguments[1], RTLD_LAZY) : NULL;
  assert(count == 1 || library);

  char gpu_id[16] = "";
  assert(read(CALL(open)("/sys/class/kfd/kfd/topology/nodes/1/gpu_id", O_RDONLY), gpu_id, sizeof gpu_id - 1) > 0);
  int kfd = CALL(open)("/dev/kfd", O_RDWR);
  unsigned version[2] = {0};
  assert(CALL(ioctl)(kfd, _IOR('K', 1, version), version) == 0 && version[0] == 1);

  const off_t offset = 3ull << 62 | strtoull(gpu_id, NULL, 10) << 46;
  assert(CALL(mmap)(NULL, 4096, PROT_WRITE, MAP_SHARED, kfd, offset) == MAP_FAILED && errno == EINVAL);
  int maps = maps_seen, unmaps = unmaps_seen;
  volatile char *doorbells = CALL(mmap)(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, kfd, offset);
  assert(doorbells != MAP_FAILED);
  doorbells[8191] = 0;
  assert(CALL(munmap)((void *)doorbells, 8192) == 0);
  if (getenv("HOOKS")) assert(maps_seen > maps && unmaps_seen > unmaps);

  // Other searches are as they were, and so is what they leave for dlerror.
  assert(dlsym(RTLD_NEXT, "open") == dlsym(RTLD_DEFAULT, "open") && !dlerror());
  assert(CALL(getpid) == getpid && !dlerror());
  assert(!dlsym(library, "absent") && dlerror());
  puts("mapped the doorbells");
}
