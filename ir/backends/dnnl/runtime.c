
/* Loading turns each layer into actions: its primitive, and any reorders around it. A run only executes them. */

int omp_get_max_threads(void);
void omp_set_num_threads(int);
int omp_pause_resource_all(int kind);

/* A constant in one of oneDNN's layouts. Regions share it, as those of a model's versions for other sizes do. */
typedef struct reordered {
    struct reordered *next;
    const void *source;
    dnnl_memory_desc_t from, to;
    void *data;
    int users;
} reordered;

static reordered *all_reordered;
static pthread_mutex_t reordered_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) { pthread_mutex_lock(&reordered_lock); }
static void unlock(void) { pthread_mutex_unlock(&reordered_lock); }

/* A forked child would wait for ever for OpenMP threads that it doesn't have. Stopped first, they start again. */
static void before_fork(void)
{
    lock();
    omp_pause_resource_all(1 /* omp_pause_soft */);
}

/* A child may drop its parent's models without unloading them, and then use their addresses for other constants. */
static void start_child(void)
{
    all_reordered = NULL;
    unlock();
}

__attribute__((constructor)) static void prepare_for_forks(void) { pthread_atfork(before_fork, unlock, start_child); }

#define TRY(call) do { if ((call) != dnnl_success) return dnnl_runtime_error; } while (0)

/* A layer reorders at most its three operands, its residual (twice) and its result, and so makes at most 61 objects. */
enum { ACTIONS_PER_LAYER = 7, MAX_ARGUMENTS = 5, OBJECTS_PER_LAYER = 64 };

/* A tensor as it is stored: in one of the region's buffers, or else in `memory`, which the state owns. */
typedef struct {
    const_dnnl_memory_desc_t layout;
    graft_dnnl_place place;
    dnnl_memory_t memory;
} stored;

typedef struct {
    dnnl_primitive_t primitive;
    int32_t status;
    int layer, count;
    dnnl_exec_arg_t arguments[MAX_ARGUMENTS];
    graft_dnnl_place places[MAX_ARGUMENTS];
} action;

typedef struct {
    enum { LAYOUT, MEMORY, DESCRIPTION, PRIMITIVE, ATTRIBUTES, POST_OPS, REORDERED } kind;
    void *handle;
} object;

typedef struct {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    int threads, action_count, object_count;
    action *actions;
    object *objects; /* All that unloading must destroy. */
    stored *results;
    void *scratchpad; /* oneDNN's own is shared by a thread's primitives, which ties them to that thread. */
    size_t scratchpad_bytes;
} region;

/* Call `create` with a new object's address first, and remember the object. */
#define MAKE(r, kind, variable, create, ...) \
    do { \
        TRY(create(&(variable), ##__VA_ARGS__)); \
        (r)->objects[(r)->object_count++] = (object){kind, (variable)}; \
    } while (0)

static dnnl_status_t layout_of(region *r, const graft_dnnl_tensor *tensor, int is_free, const_dnnl_memory_desc_t *out)
{
    dnnl_memory_desc_t layout = NULL;
    if (tensor->rank && is_free)
        MAKE(r, LAYOUT, layout, dnnl_memory_desc_create_with_tag, tensor->rank, tensor->shape, dnnl_f32,
             dnnl_format_tag_any);
    else if (tensor->rank)
        MAKE(r, LAYOUT, layout, dnnl_memory_desc_create_with_strides, tensor->rank, tensor->shape, dnnl_f32, NULL);
    *out = layout;
    return dnnl_success;
}

static dnnl_status_t locate(region *r, const graft_dnnl_tensor *tensor, stored *out)
{
    *out = tensor->producer ? r->results[tensor->producer - 1] : (stored){.place = tensor->dense};
    return tensor->producer ? dnnl_success : layout_of(r, tensor, 0, &out->layout);
}

static dnnl_status_t allocate(region *r, const_dnnl_memory_desc_t layout, stored *out)
{
    *out = (stored){.layout = layout};
    MAKE(r, MEMORY, out->memory, dnnl_memory_create, layout, r->engine, DNNL_MEMORY_ALLOCATE);
    return dnnl_success;
}

/* In its planned room; only a layout that no plan foresaw gets memory of its own. */
static dnnl_status_t house(region *r, const_dnnl_memory_desc_t layout, graft_dnnl_room room, stored *out)
{
    *out = (stored){layout, room.place, NULL};
    return dnnl_memory_desc_get_size(layout) <= room.bytes ? dnnl_success : allocate(r, layout, out);
}

static dnnl_status_t add_argument(region *r, int role, stored tensor)
{
    action *last = &r->actions[r->action_count - 1];
    if (!tensor.memory) MAKE(r, MEMORY, tensor.memory, dnnl_memory_create, tensor.layout, r->engine, DNNL_MEMORY_NONE);
    last->places[last->count] = tensor.place;
    last->arguments[last->count++] = (dnnl_exec_arg_t){role, tensor.memory};
    return dnnl_success;
}

static dnnl_status_t add_action(region *r, dnnl_primitive_desc_t description)
{
    action *added = &r->actions[r->action_count++];
    *added = (action){0};
    MAKE(r, PRIMITIVE, added->primitive, dnnl_primitive_create, description);
    const_dnnl_memory_desc_t scratchpad = dnnl_primitive_desc_query_md(description, dnnl_query_scratchpad_md, 0);
    size_t bytes = dnnl_memory_desc_get_size(scratchpad);
    if (bytes > r->scratchpad_bytes) r->scratchpad_bytes = bytes;
    return bytes ? add_argument(r, DNNL_ARG_SCRATCHPAD, (stored){.layout = scratchpad}) : dnnl_success;
}

static dnnl_status_t make_attributes(region *r, dnnl_primitive_attr_t *out)
{
    MAKE(r, ATTRIBUTES, *out, dnnl_primitive_attr_create);
    TRY(dnnl_primitive_attr_set_fpmath_mode(*out, dnnl_fpmath_mode_strict));
    return dnnl_primitive_attr_set_scratchpad_mode(*out, dnnl_scratchpad_mode_user);
}

static dnnl_status_t add_reorder(region *r, stored from, stored to)
{
    dnnl_primitive_attr_t attributes;
    dnnl_primitive_desc_t description;
    TRY(make_attributes(r, &attributes));
    MAKE(r, DESCRIPTION, description, dnnl_reorder_primitive_desc_create, from.layout, r->engine, to.layout, r->engine,
         attributes);
    TRY(add_action(r, description));
    TRY(add_argument(r, DNNL_ARG_FROM, from));
    return add_argument(r, DNNL_ARG_TO, to);
}

static dnnl_status_t execute(region *r, const action *each, const void *const *slots)
{
    for (int at = 0; at < each->count; at++) {
        graft_dnnl_place place = each->places[at];
        dnnl_exec_arg_t argument = each->arguments[at];
        if (place.slot) TRY(dnnl_memory_set_data_handle(argument.memory, (char *)slots[place.slot] + place.offset));
        if (argument.arg == DNNL_ARG_SCRATCHPAD) TRY(dnnl_memory_set_data_handle(argument.memory, r->scratchpad));
    }
    return dnnl_primitive_execute(each->primitive, r->stream, each->count, each->arguments);
}

static dnnl_status_t grow_scratchpad(region *r)
{
    free(r->scratchpad);
    r->scratchpad = aligned_alloc(64, (r->scratchpad_bytes | 63) + 1);
    return r->scratchpad ? dnnl_success : dnnl_out_of_memory;
}

static void release(reordered *entry)
{
    if (--entry->users) return;
    reordered **link = &all_reordered;
    while (*link && *link != entry) link = &(*link)->next;
    if (*link) *link = entry->next;
    if (entry->from) dnnl_memory_desc_destroy(entry->from);
    if (entry->to) dnnl_memory_desc_destroy(entry->to);
    free(entry->data);
    free(entry);
}

static dnnl_status_t reorder_constant(region *r, stored given, const_dnnl_memory_desc_t wanted,
                                      const void *const *constants, stored *out)
{
    const void *source = (const char *)constants[given.place.slot] + given.place.offset;
    reordered *entry = all_reordered;
    while (entry && !(entry->source == source && dnnl_memory_desc_equal(entry->from, given.layout) &&
                      dnnl_memory_desc_equal(entry->to, wanted)))
        entry = entry->next;
    if (!entry && !(entry = calloc(1, sizeof *entry))) return dnnl_out_of_memory;
    r->objects[r->object_count++] = (object){REORDERED, entry};
    const int is_new = !entry->users++;
    if (is_new) entry->data = aligned_alloc(64, (dnnl_memory_desc_get_size(wanted) | 63) + 1);
    if (!entry->data) return dnnl_out_of_memory;
    *out = (stored){.layout = wanted};
    MAKE(r, MEMORY, out->memory, dnnl_memory_create, wanted, r->engine, entry->data);
    if (!is_new) return dnnl_success;
    TRY(dnnl_memory_desc_clone(&entry->from, given.layout));
    TRY(dnnl_memory_desc_clone(&entry->to, wanted));
    TRY(add_reorder(r, given, *out));
    TRY(grow_scratchpad(r));
    TRY(execute(r, &r->actions[--r->action_count], constants));
    TRY(dnnl_stream_wait(r->stream));
    entry->source = source;
    entry->next = all_reordered;
    all_reordered = entry;
    return dnnl_success;
}

/* An operand in the layout that a primitive wants. A constant is reordered now, and anything else on each run. */
static dnnl_status_t convert(region *r, const graft_dnnl_tensor *tensor, const_dnnl_memory_desc_t wanted,
                             graft_dnnl_room room, const void *const *constants, stored *out)
{
    stored given;
    TRY(locate(r, tensor, &given));
    *out = given;
    if (!tensor->rank || dnnl_memory_desc_equal(given.layout, wanted)) return dnnl_success;
    if (tensor->is_constant) {
        lock();
        dnnl_status_t status = reorder_constant(r, given, wanted, constants, out);
        unlock();
        return status;
    }
    TRY(house(r, wanted, room, out));
    return add_reorder(r, given, *out);
}

static dnnl_status_t describe(region *r, const graft_dnnl_layer *layer, dnnl_primitive_desc_t *out)
{
    static const dnnl_alg_kind_t activations[] = {
        [GRAFT_RELU] = dnnl_eltwise_relu,         [GRAFT_CLIP] = dnnl_eltwise_clip,
        [GRAFT_GELU_ERF] = dnnl_eltwise_gelu_erf, [GRAFT_GELU_TANH] = dnnl_eltwise_gelu_tanh,
        [GRAFT_LOGISTIC] = dnnl_eltwise_logistic, [GRAFT_TANH] = dnnl_eltwise_tanh,
        [GRAFT_SWISH] = dnnl_eltwise_swish,
    };
    static const dnnl_alg_kind_t pools[] = {
        [GRAFT_MAX_POOL] = dnnl_pooling_max,
        [GRAFT_AVERAGE_POOL] = dnnl_pooling_avg_exclude_padding,
        [GRAFT_PADDED_AVERAGE_POOL] = dnnl_pooling_avg_include_padding,
    };
    dnnl_post_ops_t post_ops;
    dnnl_primitive_attr_t attributes;
    MAKE(r, POST_OPS, post_ops, dnnl_post_ops_create);
    if (layer->residual.rank) TRY(dnnl_post_ops_append_sum(post_ops, 1, 0, dnnl_data_type_undef));
    if (layer->activation.kind)
        TRY(dnnl_post_ops_append_eltwise(post_ops, activations[layer->activation.kind], layer->activation.alpha,
                                         layer->activation.beta));
    TRY(make_attributes(r, &attributes));
    TRY(dnnl_primitive_attr_set_post_ops(attributes, post_ops));

    const int is_convolution = layer->kind == GRAFT_CONVOLUTION, is_matmul = layer->kind == GRAFT_MATMUL;
    const_dnnl_memory_desc_t weights, bias, result;
    stored source;
    TRY(is_convolution ? layout_of(r, &layer->source, 1, &source.layout) : locate(r, &layer->source, &source));
    TRY(layout_of(r, &layer->weights, is_convolution || layer->weights.is_constant, &weights));
    TRY(layout_of(r, &layer->bias, 0, &bias));
    TRY(layout_of(r, &layer->result, !is_matmul, &result));
    if (is_matmul)
        MAKE(r, DESCRIPTION, *out, dnnl_matmul_primitive_desc_create, r->engine, source.layout, weights, bias, result,
             attributes);
    else if (is_convolution)
        MAKE(r, DESCRIPTION, *out, dnnl_convolution_forward_primitive_desc_create, r->engine, dnnl_forward_inference,
             dnnl_convolution_direct, source.layout, weights, bias, result, layer->window.strides, layer->window.gaps,
             layer->pads.before, layer->pads.after, attributes);
    else
        MAKE(r, DESCRIPTION, *out, dnnl_pooling_forward_primitive_desc_create, r->engine, dnnl_forward_inference,
             pools[layer->kind], source.layout, result, layer->window.strides, layer->window.sizes, layer->window.gaps,
             layer->pads.before, layer->pads.after, attributes);
    return dnnl_success;
}

/* The sum post-op adds to what the result already holds. */
static dnnl_status_t put_residual(region *r, const graft_dnnl_tensor *tensor, stored result)
{
    stored residual, moved;
    TRY(locate(r, tensor, &residual));
    if (!result.memory && residual.place.slot == result.place.slot && residual.place.offset == result.place.offset) {
        if (dnnl_memory_desc_equal(residual.layout, result.layout)) return dnnl_success;
        TRY(allocate(r, result.layout, &moved));
        TRY(add_reorder(r, residual, moved));
        residual = moved;
    }
    return add_reorder(r, residual, result);
}

static dnnl_status_t add_layer(region *r, const graft_dnnl_layer *layer, const void *const *constants, stored *result)
{
    const graft_dnnl_room none = {{0, 0}, 0};
    dnnl_primitive_desc_t description;
    stored source, weights, bias, dense;
    TRY(describe(r, layer, &description));
#define WANTED(what, index) dnnl_primitive_desc_query_md(description, dnnl_query_##what##_md, index)
    TRY(convert(r, &layer->source, WANTED(src, 0), layer->spare, constants, &source));
    TRY(convert(r, &layer->weights, WANTED(weights, 0), none, constants, &weights));
    TRY(convert(r, &layer->bias, WANTED(weights, 1), none, constants, &bias));
    TRY(locate(r, &layer->result, &dense));
    const int needs_reorder = dense.place.slot && !dnnl_memory_desc_equal(dense.layout, WANTED(dst, 0));
    if (dense.place.slot && !needs_reorder) *result = dense;
    else TRY(house(r, WANTED(dst, 0), layer->native, result));
#undef WANTED
    if (layer->residual.rank) TRY(put_residual(r, &layer->residual, *result));
    TRY(add_action(r, description));
    TRY(add_argument(r, DNNL_ARG_SRC, source));
    if (layer->weights.rank) TRY(add_argument(r, DNNL_ARG_WEIGHTS, weights));
    if (layer->bias.rank) TRY(add_argument(r, DNNL_ARG_BIAS, bias));
    TRY(add_argument(r, DNNL_ARG_DST, *result));
    return needs_reorder ? add_reorder(r, *result, dense) : dnnl_success;
}

static int32_t prepare(region *r, const graft_dnnl_layer *layers, int count, const int32_t *statuses,
                       const void *const *constants)
{
    r->actions = calloc((size_t)count * ACTIONS_PER_LAYER, sizeof *r->actions);
    r->objects = calloc((size_t)count * OBJECTS_PER_LAYER, sizeof *r->objects);
    r->results = calloc((size_t)count, sizeof *r->results);
    if (!r->actions || !r->objects || !r->results || dnnl_engine_create(&r->engine, dnnl_cpu, 0) ||
        dnnl_stream_create(&r->stream, r->engine, dnnl_stream_default_flags))
        return statuses[0];
    for (int at = 0; at < count; at++) {
        int first = r->action_count;
        if (add_layer(r, &layers[at], constants, &r->results[at])) return statuses[at];
        for (; first < r->action_count; first++) {
            r->actions[first].layer = at;
            r->actions[first].status = statuses[at];
        }
    }
    return grow_scratchpad(r) ? statuses[0] : 0;
}

/* OpenMP's thread count belongs to the calling thread, and goes back to what it was. Primitives must run with the
 * count that they were made for. */
int32_t graft_dnnl_load(const graft_dnnl_layer *layers, int count, const int32_t *statuses, const void *const *slots,
                        int threads, void **state)
{
    region *r = calloc(1, sizeof *r);
    if (!r) return statuses[0];
    const int callers = omp_get_max_threads();
    omp_set_num_threads(r->threads = threads);
    int32_t status = prepare(r, layers, count, statuses, slots);
    omp_set_num_threads(callers);
    if (status) graft_dnnl_unload(r);
    *state = status ? NULL : r;
    return status;
}

int32_t graft_dnnl_run(void *state, const void *const *slots, int begin, int end)
{
    region *r = state;
    const int callers = omp_get_max_threads();
    int32_t status = 0;
    omp_set_num_threads(r->threads);
    for (int at = 0; at < r->action_count && !status; at++)
        if (r->actions[at].layer >= begin && r->actions[at].layer < end && execute(r, &r->actions[at], slots))
            status = r->actions[at].status;
    if (dnnl_stream_wait(r->stream) && !status) status = r->actions[0].status;
    omp_set_num_threads(callers);
    return status;
}

void graft_dnnl_unload(void *state)
{
    region *r = state;
    if (!r) return;
    while (r->object_count) {
        object last = r->objects[--r->object_count];
        switch (last.kind) {
        case LAYOUT: dnnl_memory_desc_destroy(last.handle); break;
        case MEMORY: dnnl_memory_destroy(last.handle); break;
        case DESCRIPTION: dnnl_primitive_desc_destroy(last.handle); break;
        case PRIMITIVE: dnnl_primitive_destroy(last.handle); break;
        case ATTRIBUTES: dnnl_primitive_attr_destroy(last.handle); break;
        case POST_OPS: dnnl_post_ops_destroy(last.handle); break;
        case REORDERED:
            lock();
            release(last.handle);
            unlock();
            break;
        }
    }
    if (r->stream) dnnl_stream_destroy(r->stream);
    if (r->engine) dnnl_engine_destroy(r->engine);
    free(r->scratchpad);
    free(r->results);
    free(r->objects);
    free(r->actions);
    free(r);
}
