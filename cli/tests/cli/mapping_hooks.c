// A library that counts the process's calls of mmap and munmap, by the methods that UCX has.
// HOOKS is "code" or "relocations". They are installed and tried before the preloaded library's constructors run.

#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

volatile int maps_seen, unmaps_seen;
static int patches_code;
static typeof(mmap) *plain_mmap;
static typeof(munmap) *plain_munmap;

static void *original(const char *name) {
  Dl_info self;
  assert(dladdr(original, &self));
  return dlsym(dlopen(self.dli_fname, RTLD_LAZY), name);
}

static void *on_mmap(void *at, size_t size, int protection, int flags, int file, off_t offset) {
  maps_seen++;
  if (patches_code) return (void *)syscall(SYS_mmap, at, size, protection, flags, file, offset);
  return plain_mmap(at, size, protection, flags, file, offset);
}

static int on_munmap(void *start, size_t size) {
  unmaps_seen++;
  if (patches_code) return syscall(SYS_munmap, start, size);
  return plain_munmap(start, size);
}

static void overwrite(void *place, const void *bytes, size_t size) {
  char *page = (char *)((size_t)place & -getpagesize());
  assert(mprotect(page, (char *)place + size - page, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
  memcpy(place, bytes, size);
}

struct hook {
  const char *name;
  void *function;
};

static void patch_code(const struct hook *hook) {
  // movabs $function, %rax; jmp *%rax
  unsigned char jump[12] = {0x48, 0xb8, [10] = 0xff, 0xe0};
  memcpy(jump + 2, &hook->function, sizeof hook->function);
  overwrite(original(hook->name), jump, sizeof jump);
}

static void patch_relocations(const struct hook *hook) {
  for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next) {
    size_t entries[DT_NUM] = {0};
    for (const ElfW(Dyn) *entry = object->l_ld; entry->d_tag != DT_NULL; entry++)
      if (entry->d_tag < DT_NUM) entries[entry->d_tag] = entry->d_un.d_val;
    const int tables[2][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    for (int table = 0; table < 2; table++) {
      const ElfW(Rela) *relocations = (void *)entries[tables[table][0]];
      for (size_t index = 0; index < entries[tables[table][1]] / sizeof *relocations; index++) {
        const ElfW(Sym) *symbol = (ElfW(Sym) *)entries[DT_SYMTAB] + ELF64_R_SYM(relocations[index].r_info);
        if (strcmp((char *)entries[DT_STRTAB] + symbol->st_name, hook->name) == 0)
          overwrite((void *)(object->l_addr + relocations[index].r_offset), &hook->function, sizeof(void *));
      }
    }
  }
}

__attribute__((constructor)) static void install(void) {
  const char *method = getenv("HOOKS");
  if (!method) return;
  patches_code = strcmp(method, "code") == 0;
  plain_mmap = original("mmap"), plain_munmap = original("munmap");
  const struct hook hooks[] = {{"mmap", on_mmap}, {"munmap", on_munmap}};
  for (int index = 0; index < 2; index++) (patches_code ? patch_code : patch_relocations)(&hooks[index]);

  munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
  assert(maps_seen == 1 && unmaps_seen == 1);
  if (patches_code) {
    // Only this method sees the C library's own calls.
    void *volatile large = malloc(64 << 20);
    free(large);
    assert(maps_seen == 2 && unmaps_seen == 2);
  }
}
