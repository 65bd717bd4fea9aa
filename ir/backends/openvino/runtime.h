#include <openvino/c/openvino.h>

/* An input or an output of a region. */
typedef struct {
    ov_element_type_e type;
    ov_shape_t shape;
} graft_openvino_port;

/* Whether this process was forked after OpenVINO had started. It may then wait for ever for its parent's threads. */
int graft_openvino_is_inherited(void);

/* Each returns OpenVINO's status. */
int graft_openvino_load(const uint8_t *onnx, size_t bytes, const char *threads, const char *precision, void **state);
int graft_openvino_run(void *state, const graft_openvino_port *ports, void *const *buffers, int inputs, int count);
void graft_openvino_unload(void *state);
