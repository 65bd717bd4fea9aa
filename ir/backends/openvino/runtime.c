#include <stdlib.h>
#include <unistd.h>

typedef struct {
    ov_core_t *core;
    ov_compiled_model_t *compiled;
    ov_infer_request_t *request;
} session;

static _Atomic pid_t starter;

int graft_openvino_is_inherited(void) { return starter && starter != getpid(); }

void graft_openvino_unload(void *state) {
    session *self = state;
    if (!self || graft_openvino_is_inherited()) return;
    ov_infer_request_free(self->request);
    ov_compiled_model_free(self->compiled);
    ov_core_free(self->core);
    free(self);
}

int graft_openvino_load(const uint8_t *onnx, size_t bytes, const char *threads, const char *precision, void **state) {
    session *self = calloc(1, sizeof *self);
    ov_model_t *model = NULL;
    starter = getpid();
    int status = self ? ov_core_create(&self->core) : NOT_ALLOCATED;
    if (!status) status = ov_core_read_model_from_memory_buffer(self->core, (const char *)onnx, bytes, NULL, &model);
    /* Pinning would leave the caller's thread on one core, and dynamic quantisation would round activations. */
    if (!status)
        status = ov_core_compile_model(self->core, model, "CPU", 10, &self->compiled,
                                       "NUM_STREAMS", "1",
                                       "INFERENCE_NUM_THREADS", threads,
                                       "INFERENCE_PRECISION_HINT", precision,
                                       "ENABLE_CPU_PINNING", "NO",
                                       "DYNAMIC_QUANTIZATION_GROUP_SIZE", "0");
    if (!status) status = ov_compiled_model_create_infer_request(self->compiled, &self->request);
    ov_model_free(model);
    if (status) graft_openvino_unload(self);
    else *state = self;
    return status;
}

/* OpenVINO reads and writes the caller's buffers in place. */
int graft_openvino_run(void *state, const graft_openvino_port *ports, void *const *buffers, int inputs, int count) {
    ov_infer_request_t *request = ((session *)state)->request;
    for (int at = 0; at < count; at++) {
        ov_tensor_t *tensor = NULL;
        int status = ov_tensor_create_from_host_ptr(ports[at].type, ports[at].shape, buffers[at], &tensor);
        if (!status)
            status = at < inputs ? ov_infer_request_set_input_tensor_by_index(request, at, tensor)
                                 : ov_infer_request_set_output_tensor_by_index(request, at - inputs, tensor);
        ov_tensor_free(tensor);
        if (status) return status;
    }
    return ov_infer_request_infer(request);
}
