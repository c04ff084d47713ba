// A kernel that the plugin loads from a compressed bundle.

extern "C" __attribute__((global)) void mark(int *where) { *where = 123; }
