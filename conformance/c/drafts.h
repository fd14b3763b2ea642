/* What the replayer and the fuzzer demand of every graph that loads from a file. */
#ifndef CONFORMANCE_DRAFTS_H
#define CONFORMANCE_DRAFTS_H

#include "tessera.h"

/* The model has the file's attachments, and the file's sections load as a draft with the same
 * certificate. NULL, or what is not so. `options` are those that loaded it. */
const char *compare_with_file(const tsr_model *model, const void *file, size_t size,
                              tsr_model_options options);

#endif
