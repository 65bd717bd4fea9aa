"""Hands matmuls to cuBLAS, on the same GPU and stream as Graft's own kernels, so nothing is copied between them.

ir-run model.onnx --plugin examples/cublas.py --target cublas,cuda --random-inputs
"""

import ctypes
import math
from dataclasses import dataclass

from ir import api

DECLARATIONS = """
typedef struct { void *context, *stream; int device; } CudaHandle;

int cublasCreate_v2(void **cublas);
int cublasDestroy_v2(void *cublas);
int cublasSetStream_v2(void *cublas, void *stream);
int cublasSgemmStridedBatched(void *cublas, int transpose_a, int transpose_b, int m, int n, int k, const float *alpha,
                              const float *a, int lda, long long stride_a, const float *b, int ldb, long long stride_b,
                              const float *beta, float *c, int ldc, long long stride_c, int batches);
int32_t graft_cuda_open(void *handle);
int32_t graft_cuda_close(void *handle);

/* Keeps cuBLAS's statuses apart from the driver's, which end at 999. */
static int32_t status_of(int status) { return status ? 10000 + status : 0; }
static const float one = 1, zero = 0;
"""

# A call runs with the device's context current. Setting up and tearing down must make it so themselves.
INIT = """\
int32_t status = graft_cuda_open(handle);
if (status) return status;
status = status_of(cublasCreate_v2(state));
if (!status && (status = status_of(cublasSetStream_v2(*state, ((CudaHandle *)handle)->stream))))
    cublasDestroy_v2(*state);
graft_cuda_close(handle);
if (status) return status;"""

DEINIT = """\
int32_t status = graft_cuda_open(handle);
if (status) return status;
status = status_of(cublasDestroy_v2(state));
graft_cuda_close(handle);
if (status) return status;"""


def fits(match: api.Match) -> api.Miss | None:
    if match.result.element != api.types.F32:
        return api.Miss("only f32 is handed to cuBLAS")
    if not all(0 < value.shaped.count < 2**31 for value in (*match.inputs, match.result)):
        return api.Miss("cuBLAS takes from 1 to 2**31 - 1 elements")
    batches = math.prod(match.result.shape[:-2])
    if any(math.prod(value.shape[:-2]) not in (1, batches) for value in match.inputs):
        return api.Miss("an operand must have one matrix, or one for each of the result's")
    return None


def product(step: api.Step) -> str:
    """cuBLAS stores matrices by columns, so it sees ours transposed, and `a @ b` becomes `b @ a`."""
    a, b, c = step.buffers
    *batch, rows, columns = c.type.shape

    def matrix(buffer: api.Buffer) -> str:
        height, width = buffer.type.shape[-2:]
        return f"{buffer.c_argument}, {width}, {height * width if buffer.type.count > height * width else 0}"

    sizes = f"{columns}, {rows}, {a.type.shape[-1]}"
    operands = f"&one, {matrix(b)}, {matrix(a)}, &zero, {matrix(c)}, {math.prod(batch)}"
    return f"if ((status = cublasSgemmStridedBatched(state, 0, 0, {sizes}, {operands}))) return status_of(status);"


@dataclass(frozen=True)
class CuBlas(api.Backend):
    library: str = "libcublas.so"
    """Its name, or its path."""

    name = "cublas"
    device = api.device_of("cuda")
    patterns = (api.pattern("matmul", api.nn.MatMul, check=fits),)

    def codegen(self, region: api.Region) -> api.Artifact:
        function = region.c_function(["int status;", *map(product, region.steps)], init=INIT, deinit=DEINIT)
        return api.CSource(DECLARATIONS + "\n" + function, libraries=[self.library])

    def missing(self) -> str | None:
        try:
            ctypes.CDLL(self.library)
        except OSError:
            return f"there is no {self.library}: install cuBLAS, or give its path as the option 'library'"
        return None
