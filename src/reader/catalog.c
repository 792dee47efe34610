#include "reader/catalog.h"

#include "support/heap.h"

#include <fnmatch.h>

enum {
    // Past this, a name's new shapes share one group.
    MAX_GROUPS = 200000
};

enum api_effect effect_of_category(const char *category)
{
    static const char *const categories[API_EFFECT_COUNT] = {[API_ENQUEUES_KERNEL] =
                                                                 CATEGORY_KERNEL,
                                                             [API_ENQUEUES_GRAPH] = CATEGORY_GRAPH,
                                                             [API_ENQUEUES_COPY] = CATEGORY_COPY,
                                                             [API_ENQUEUES_FILL] = CATEGORY_FILL,
                                                             [API_RECORDS_EVENT] = CATEGORY_EVENT};
    for (enum api_effect effect = 0; effect < API_EFFECT_COUNT; effect++)
        if (categories[effect] && strcmp(category, categories[effect]) == 0)
            return effect;
    return API_NO_EFFECT;
}

struct work_identity work_identify(enum api_effect effect, const char *kernel,
                                   const struct attributes *attributes)
{
    uint64_t in_graph = shape_of_graph(attributes->graph, false);
    uint64_t size = in_graph ?: shape_of_size(attributes->bytes);
    const char *direction = attributes->direction;
    if (effect == API_ENQUEUES_KERNEL)
        return (struct work_identity){GROUP_OF_KERNELS, *kernel ? kernel : NAME_OF_UNNAMED,
                                      in_graph ?: attributes->shape};
    if (effect == API_ENQUEUES_COPY)
        return (struct work_identity){GROUP_OF_COPIES, *direction ? direction : NAME_OF_UNDIRECTED,
                                      size};
    if (effect == API_ENQUEUES_FILL)
        return (struct work_identity){GROUP_OF_FILLS, NAME_OF_FILLS, size};
    return (struct work_identity){GROUP_OF_GRAPHS, NAME_OF_GRAPHS,
                                  shape_of_graph(attributes->graph, attributes->is_twin)};
}

static enum table table_of(enum group_kind kind)
{
    return kind == GROUP_OF_KERNELS ? TABLE_KERNELS
                                    : (kind == GROUP_OF_COPIES ? TABLE_COPIES : TABLE_OTHER_WORK);
}

// cuBLAS, cuDNN and CUTLASS spell out a kernel's types and alignment in its name.
static enum matrix_kernel matrix_kernel_of(const char *name)
{
    static const struct {
        const char *pattern;
        enum matrix_kernel kind;
    } kinds[] = {{"*sgemm*", MATRIX_IN_FP32},
                 {"*gemm_f32f32_f32f32_f32*", MATRIX_IN_FP32},
                 {"*gemm*_align[12][!0-9]*", MATRIX_UNALIGNED},
                 {"*gemm*_align[12]", MATRIX_UNALIGNED},
                 {"*16_*gemm*_align4*", MATRIX_UNALIGNED},
                 {"nvjet_*", MATRIX_TUNED},
                 {"*xmma_*", MATRIX_TUNED},
                 {"*cutlass*", MATRIX_TUNED},
                 {"*cudnn_generated*", MATRIX_TUNED},
                 {"*flash_[fb]wd*", MATRIX_TUNED},
                 {"*_[hsi]1688*gemm*", MATRIX_TUNED},
                 {"*_[hsi]16816gemm*", MATRIX_TUNED}};
    // A million names must not each be matched against them all.
    bool may_match = strstr(name, "gemm") || strchr(name, '_') != strrchr(name, '_');
    for (size_t i = 0; may_match && i < COUNT_OF(kinds); i++)
        if (fnmatch(kinds[i].pattern, name, 0) == 0)
            return kinds[i].kind;
    return NOT_MATRIX;
}

struct total *catalog_work_row(struct catalog *catalog, struct work_identity identity)
{
    struct total *row = totals_row(&catalog->tables[table_of(identity.kind)], identity.name, "");
    if (UNLIKELY(!row->name_key)) {
        row->name_key = group_key_of_name(identity.kind, row->name);
        row->is_collective = identity.kind == GROUP_OF_KERNELS && is_collective(row->name);
        row->matrix_kernel = matrix_kernel_of(row->name);
    }
    return row;
}

uint32_t catalog_group_for(struct catalog *catalog, struct work_identity identity)
{
    const struct total *row = catalog_work_row(catalog, identity);
    uint64_t key = group_key_fold(row->name_key, identity.shape);
    size_t count = catalog_group_count(catalog), position = map_get(&catalog->group_positions, key);
    if (UNLIKELY(!position && count >= MAX_GROUPS))
        position = map_get(&catalog->group_positions, key = row->name_key);
    if (LIKELY(position))
        return (uint32_t)position - 1;
    enum table table = table_of(identity.kind);
    *MUST_PUSH(&catalog->groups, struct work_group) = (struct work_group){
        key, totals_position(&catalog->tables[table], row), .table = (uint8_t)table};
    must_put(&catalog->group_positions, key, count + 1);
    return (uint32_t)count;
}

const struct api_function *catalog_function(struct catalog *catalog, uint32_t row)
{
    for (size_t known; (known = BUFFER_COUNT(&catalog->functions, void *)) <= row;)
        *MUST_PUSH(&catalog->functions, const struct api_function *) =
            api_find_name(catalog_row(catalog, TABLE_CALLS, known)->name)
                ?: &api_functions[API_UNKNOWN];
    return BUFFER_ITEMS(&catalog->functions, const struct api_function *)[row];
}

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < TABLE_COUNT; i++)
        totals_free(&catalog->tables[i]);
    totals_free(&catalog->threads);
    buffer_free(&catalog->groups);
    map_free(&catalog->group_positions);
    means_free(&catalog->carried);
    graphs_free(&catalog->graphs);
    buffer_free(&catalog->functions);
    *catalog = (struct catalog){0};
}
