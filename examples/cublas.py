"""Hands matmuls to cuBLAS, on the same GPU and stream as Graft's own kernels, so nothing is copied between them.

ir-run model.onnx --plugin examples/cublas.py --target cublas,cuda --random-inputs
"""

import ctypes
import ctypes.util
import math
import sys
from dataclasses import dataclass
from pathlib import Path

from ir import api

# A cuBLAS handle holds megabytes of workspace, so all the regions on one device instance share one.
SHARED = """
typedef struct { void *context, *stream; int device; } CudaHandle;
typedef struct Entry { CudaHandle *cuda; void *cublas; int users; struct Entry *next; } Entry;

int cublasCreate_v2(void **cublas);
int cublasDestroy_v2(void *cublas);
int cublasSetStream_v2(void *cublas, void *stream);

static Entry *entries;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int acquire(CudaHandle *cuda, void **cublas) {
    Entry *entry = entries;
    while (entry && entry->cuda != cuda) entry = entry->next;
    if (!entry) {
        if (!(entry = malloc(sizeof *entry))) return 3;
        *entry = (Entry){cuda, NULL, 0, entries};
        int status = cublasCreate_v2(&entry->cublas);
        if (!status && (status = cublasSetStream_v2(entry->cublas, cuda->stream))) cublasDestroy_v2(entry->cublas);
        if (status) return free(entry), status;
        entries = entry;
    }
    entry->users++;
    *cublas = entry->cublas;
    return 0;
}

static int release(CudaHandle *cuda) {
    Entry **link = &entries;
    while ((*link)->cuda != cuda) link = &(*link)->next;
    Entry *entry = *link;
    if (--entry->users) return 0;
    int status = cublasDestroy_v2(entry->cublas);
    *link = entry->next;
    return free(entry), status;
}

/* Takes the instance's cuBLAS handle, or with NULL gives it back. */
int graft_cublas_share(void *cuda, void **cublas) {
    pthread_mutex_lock(&lock);
    int status = cublas ? acquire(cuda, cublas) : release(cuda);
    pthread_mutex_unlock(&lock);
    return status;
}
"""

DECLARATIONS = """
int cublasSgemmStridedBatched(void *cublas, int transpose_a, int transpose_b, int m, int n, int k, const float *alpha,
                              const float *a, int lda, long long stride_a, const float *b, int ldb, long long stride_b,
                              const float *beta, float *c, int ldc, long long stride_c, int batches);
int graft_cublas_share(void *cuda, void **cublas);
int32_t graft_cuda_open(void *handle);
int32_t graft_cuda_close(void *handle);
static const float one = 1, zero = 0;
"""

# A call runs with the device's context current. Setting up and tearing down must make it so themselves.
SHARE = """\
int32_t status = graft_cuda_open(handle);
if (status) return status;
status = graft_cublas_share(handle, {});
graft_cuda_close(handle);
if (status) return failure(status);"""

STATUSES = {
    1: "NOT_INITIALIZED", 3: "ALLOC_FAILED", 7: "INVALID_VALUE", 8: "ARCH_MISMATCH", 11: "MAPPING_ERROR",
    13: "EXECUTION_FAILED", 14: "INTERNAL_ERROR", 15: "NOT_SUPPORTED",
}  # fmt: skip


def find_cublas() -> str:
    """The copy that pip installs with PyTorch, or else the system's."""
    wheels = (path for folder in sys.path for path in sorted(Path(folder).glob("nvidia/*/lib/libcublas.so.*")))
    return str(next(wheels, None) or ctypes.util.find_library("cublas") or "libcublas.so")


def failure_function(region: api.Region) -> str:
    """C that turns cuBLAS's statuses, which overlap the driver's, into ones that carry their names."""
    op = region.steps[0].root
    cases = [f"case {code}: return {region.failure(op, f'CUBLAS_STATUS_{name}')};" for code, name in STATUSES.items()]
    cases.append(f"default: return {region.failure(op, 'cuBLAS failed')};")
    return f"static int32_t failure(int status) {{ switch (status) {{ {' '.join(cases)} }} }}\n"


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
    return f"if ((status = cublasSgemmStridedBatched(state, 0, 0, {sizes}, {operands}))) return failure(status);"


@dataclass(frozen=True)
class CuBlas(api.Backend):
    library: str = ""
    """Its name or its path, where it is not to be looked for."""

    name = "cublas"
    device = api.device_of("cuda")
    patterns = (api.pattern("matmul", api.nn.MatMul, check=fits),)

    def codegen(self, region: api.Region) -> api.Artifact:
        libraries = [self.library or find_cublas()]
        shared = api.CSource(SHARED, includes=["pthread.h", "stdlib.h"], libraries=libraries)
        body = ["int status;", *map(product, region.steps)]
        function = region.c_function(body, init=SHARE.format("state"), deinit=SHARE.format("NULL"))
        return api.CSource(DECLARATIONS + failure_function(region) + function, libraries=libraries, needs=[shared])

    def missing(self) -> str | None:
        try:
            ctypes.CDLL(self.library or find_cublas())
        except OSError:
            return "there is no cuBLAS: run `pip install nvidia-cublas`, or give its path as the option 'library'"
        return None
