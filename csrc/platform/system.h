/* Which system this is. Every file of this folder is always compiled, and is empty on the others. */
#ifndef TESSERA_SYSTEM_H
#define TESSERA_SYSTEM_H

#if defined(_WIN32)
#define HOST_IS_WINDOWS
#elif defined(__APPLE__)
#define HOST_IS_POSIX
#define HOST_IS_MACOS
#elif defined(__linux__)
#define HOST_IS_POSIX
#define HOST_IS_LINUX
#elif defined(__unix__) && !defined(__wasm__)
#define HOST_IS_POSIX
#define HOST_IS_OTHER_POSIX
#else
#define HOST_IS_WASI /* or any other host that has a C library and no more */
#endif

#if !defined(HOST_IS_WASI) && !defined(TESSERA_NO_THREADS)
#define HOST_HAS_THREADS
#endif

#endif
