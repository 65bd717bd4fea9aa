"""A back end with a kernel of its own, on the `opencl` device's context and queue."""

from ir import api

SOURCE = r"""
typedef struct { void *context, *queue, *device; } OpenCLHandle;
void *clCreateProgramWithSource(void *, unsigned, const char **, const size_t *, int *);
int clBuildProgram(void *, unsigned, void **, const char *, void *, void *);
void *clCreateKernel(void *, const char *, int *);
int clSetKernelArg(void *, unsigned, size_t, const void *);
int clEnqueueNDRangeKernel(void *, void *, unsigned, size_t *, size_t *, size_t *, unsigned, void *, void *);
int clReleaseKernel(void *), clReleaseProgram(void *);

static int build(OpenCLHandle *cl, void **kernel) {
    const char *source = "kernel void negate(global float *x, ulong from, global float *y, ulong to) {"
                         "    y[to / 4 + get_global_id(0)] = -x[from / 4 + get_global_id(0)]; }";
    int status;
    void *program = clCreateProgramWithSource(cl->context, 1, &source, NULL, &status);
    if (!status && !(status = clBuildProgram(program, 1, &cl->device, NULL, NULL, NULL)))
        *kernel = clCreateKernel(program, "negate", &status);
    clReleaseProgram(program);
    return status;
}

static int negate(OpenCLHandle *cl, void *kernel, size_t count, void *x, size_t from, void *y, size_t to) {
    const void *arguments[] = {&x, &from, &y, &to};
    for (int i = 0; i < 4; i++) clSetKernelArg(kernel, i, 8, arguments[i]);
    return clEnqueueNDRangeKernel(cl->queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL);
}
"""


class Negate(api.Backend):
    name = "opencl_negate"
    device = api.device_of("opencl")
    patterns = (api.pattern("negate", api.nn.Neg),)

    def codegen(self, region):
        calls = [
            f"if ((status = negate(handle, state, {step.result.shaped.count}, {step.c_arguments}))) return status;"
            for step in region.steps
        ]
        function = region.c_function(["int status;", *calls], "return build(handle, state);", "clReleaseKernel(state);")
        return api.CSource(SOURCE + function, libraries=["libOpenCL.so.1"])
