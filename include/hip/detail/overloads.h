/* Spares C++ callers the cast to void **. */

template <class T> hipError_t hipMalloc(T **pointer, size_t size) {
    return hipMalloc(reinterpret_cast<void **>(pointer), size);
}

template <class T> hipError_t hipMallocPitch(T **pointer, size_t *pitch, size_t width, size_t height) {
    return hipMallocPitch(reinterpret_cast<void **>(pointer), pitch, width, height);
}

template <class T> hipError_t hipHostMalloc(T **pointer, size_t size, unsigned int flags = hipHostMallocDefault) {
    return hipHostMalloc(reinterpret_cast<void **>(pointer), size, flags);
}

template <class T> hipError_t hipMallocManaged(T **pointer, size_t size, unsigned int flags = hipMemAttachGlobal) {
    return hipMallocManaged(reinterpret_cast<void **>(pointer), size, flags);
}

template <class T> hipError_t hipMallocAsync(T **pointer, size_t size, hipStream_t stream) {
    return hipMallocAsync(reinterpret_cast<void **>(pointer), size, stream);
}
