/* The calls that came after ROCm 6.4. Include <hsa/hsa_ext_amd.h>. */

hsa_status_t hsa_amd_memory_get_preferred_copy_engine(
    hsa_agent_t to, hsa_agent_t from, uint32_t *engines);
hsa_status_t hsa_amd_portable_export_dmabuf_v2(
    const void *pointer, size_t size, int *dmabuf, uint64_t *offset, uint64_t flags);
