/* A region for oneDNN is a table of layers. It needs none of oneDNN's headers, which are slow to compile. */

/* Bytes from the start of one of the region's buffers. Slot 0 means nowhere. */
typedef struct { int slot; size_t offset; } graft_dnnl_place;

/* Planned space for a tensor in a layout that oneDNN chooses. */
typedef struct { graft_dnnl_place place; size_t bytes; } graft_dnnl_room;

/* An operand is row-major at `dense`, or else the result of layer `producer`, counted from 1. Rank 0 means absent. */
typedef struct {
    int rank;
    int64_t shape[12];
    graft_dnnl_place dense;
    int producer, is_constant;
} graft_dnnl_tensor;

typedef struct {
    enum { GRAFT_CONVOLUTION, GRAFT_MATMUL, GRAFT_MAX_POOL, GRAFT_AVERAGE_POOL, GRAFT_PADDED_AVERAGE_POOL } kind;
    graft_dnnl_tensor source, weights, bias, residual, result;
    graft_dnnl_room native; /* For the result. */
    graft_dnnl_room spare;  /* For the source, if it must be reordered. */
    struct { int64_t sizes[12], strides[12], gaps[12]; } window;
    struct { int64_t before[12], after[12]; } pads;
    struct {
        enum {
            GRAFT_NONE, GRAFT_RELU, GRAFT_CLIP, GRAFT_GELU_ERF, GRAFT_GELU_TANH, GRAFT_LOGISTIC, GRAFT_TANH, GRAFT_SWISH
        } kind;
        float alpha, beta;
    } activation;
} graft_dnnl_layer;

/* `statuses` has what to return if each layer fails. At load, `slots` need hold only the constants. */
int32_t graft_dnnl_load(const graft_dnnl_layer *layers, int count, const int32_t *statuses, const void *const *slots,
                        int threads, void **state);
/* Runs the layers from `begin` up to `end`. */
int32_t graft_dnnl_run(void *state, const void *const *slots, int begin, int end);
void graft_dnnl_unload(void *state);
