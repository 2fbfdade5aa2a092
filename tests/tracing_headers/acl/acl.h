// A stand-in for the runtime, in which the device's memory is the host's.
#pragma once
#include <cstdlib>
#include <cstring>

using aclError = int;
using aclrtStream = void*;
enum { ACL_SUCCESS, ACL_ERROR_INVALID_PARAM };
enum { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_DEVICE_TO_HOST };

inline aclError aclInit(const char*) { return ACL_SUCCESS; }
inline aclError aclFinalize() { return ACL_SUCCESS; }
inline aclError aclrtSetDevice(int) { return ACL_SUCCESS; }
inline aclError aclrtResetDevice(int) { return ACL_SUCCESS; }
inline aclError aclrtCreateStream(aclrtStream*) { return ACL_SUCCESS; }
inline aclError aclrtDestroyStream(aclrtStream) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeStream(aclrtStream) { return ACL_SUCCESS; }
inline aclError aclrtMalloc(void** at, size_t bytes, int) { return !(*at = std::calloc(bytes, 1)); }
inline aclError aclrtFree(void* at) { return std::free(at), ACL_SUCCESS; }
inline aclError aclrtMemcpy(void* to, size_t, const void* from, size_t bytes, int)
{
    return std::memcpy(to, from, bytes), ACL_SUCCESS;
}
