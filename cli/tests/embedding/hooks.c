// A library that depends on the plugin, and calls the program while the dynamic loader's lock is held.

void on_opening(void);
void on_closing(void);
void exercise(_Bool has_kernels);

// Keeps the dependency.
void (*const plugins_function)(_Bool) = exercise;

__attribute__((constructor)) static void opening(void) { on_opening(); }
__attribute__((destructor)) static void closing(void) { on_closing(); }
