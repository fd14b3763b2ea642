/* Under AddressSanitizer an arena shares no block, so that each overrun meets a red zone. */
#ifndef TESSERA_SANITIZERS_H
#define TESSERA_SANITIZERS_H

#if defined(__SANITIZE_ADDRESS__)
#define CHECKS_ADDRESSES 1
#elif defined(__has_feature)
#define CHECKS_ADDRESSES __has_feature(address_sanitizer)
#else
#define CHECKS_ADDRESSES 0
#endif

#endif
