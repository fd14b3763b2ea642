#include "drafts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int has_attachments(const tsr_model *model, const tsr_container *container) {
    const tsr_attachment *it;
    for (size_t i = 0; (it = tsr_model_attachment(model, i)); i++) {
        char name[128];
        size_t size;
        snprintf(name, sizeof name, "attachment/%s", it->name);
        const void *section = tsr_container_section(container, name, &size);
        if (!section || size != it->bytes || memcmp(section, it->data, size)) return 0;
    }
    return 1;
}

static int certify_alike(const tsr_model *a, const tsr_model *b) {
    const tsr_node_info *x, *y;
    for (size_t i = 0; (x = tsr_model_node(a, i)); i++) {
        if (!(y = tsr_model_node(b, i)) || x->channels != y->channels) return 0;
        if (x->partial_low != y->partial_low || x->partial_high != y->partial_high) return 0;
        if (x->channels && memcmp(x->ranges, y->ranges, 2 * x->channels * sizeof *x->ranges)) return 0;
    }
    return tsr_model_describe(a)->workspace == tsr_model_describe(b)->workspace;
}

static int loads_as_a_draft(const tsr_model *model, const tsr_container *container,
                            const tsr_model_options *options) {
    size_t nodes = tsr_model_describe(model)->node_count;
    const void **constants = calloc(nodes, sizeof *constants);
    size_t *sizes = calloc(nodes, sizeof *sizes);
    tsr_draft draft = {.size = sizeof draft, .constants = constants, .constant_bytes = sizes};
    draft.graph = tsr_container_section(container, "graph", &draft.graph_bytes);
    draft.names = tsr_container_section(container, "names", &draft.names_bytes);
    for (size_t i = 0; i < nodes; i++) {
        const tsr_node_info *node = tsr_model_node(model, i);
        if (strcmp(node->op, "constant")) continue;
        constants[draft.constant_count] = node->data;
        sizes[draft.constant_count++] = node->bytes;
    }
    tsr_model *twin;
    int alike = !tsr_model_load_draft(&draft, options, &twin, NULL) && certify_alike(model, twin);
    tsr_model_free(twin);
    free(constants);
    free(sizes);
    return alike;
}

const char *compare_with_file(const tsr_model *model, const void *file, size_t size,
                              tsr_model_options options) {
    const char *difference = NULL;
    tsr_container *container;
    options.digest = NULL;
    options.allocator = NULL;
    if (tsr_container_open(file, size, NULL, &container, NULL)) return "the file does not open";
    if (!has_attachments(model, container)) difference = "an attachment is not the file's";
    if (!loads_as_a_draft(model, container, &options)) difference = "its draft loads otherwise";
    tsr_container_free(container);
    return difference;
}
