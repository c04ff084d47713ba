// A preloaded library that finds the function behind its own on the C library's handle.

#include <dlfcn.h>
#include <stdio.h>

int openat(int folder, const char *path, int flags, int mode) {
  int (*next)(int, const char *, int, int) = dlsym(dlopen("libc.so.6", RTLD_LAZY), "openat");
  printf("opening %s\n", path);
  return next(folder, path, flags, mode);
}
