/* Pairs are {vertical, horizontal}, and `pad` is what comes before the first row and column. */
struct graft_c_conv {
    ptrdiff_t batch, groups, channels, outputs;
    ptrdiff_t in[2], out[2], window[2], stride[2], dilation[2], pad[2];
};

/* The error of a running sum grows with its length, so after each `run` terms a sum moves on to a double. */
struct graft_c_workspace {
    float *panel;
    double *totals; /* One for each result of a matrix or a group; NULL if one run takes all the terms. */
    ptrdiff_t run;
};

void graft_c_matmul(ptrdiff_t rows, ptrdiff_t depth, ptrdiff_t columns, const float *a, const float *b, float *y,
                    struct graft_c_workspace space);
void graft_c_conv(const struct graft_c_conv *shape, const float *x, const float *weights, const float *bias, float *y,
                  struct graft_c_workspace space);
