/* Both products copy a panel of the right-hand matrix, up to DEPTH rows of COLUMNS floats, and run every row of the
 * left-hand one over it, ROWS at a time, in registers. A convolution's right-hand matrix has a column for each output
 * pixel, and exists only as these panels. LANES and DEPTH come from the command line. */

#define ROWS 6
#define COLUMNS (2 * LANES)

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

static inline ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

struct block {
    ptrdiff_t depth, columns;
    int is_first; /* The first panel of a sum overwrites the result, and the others add to it. */
};

static inline __attribute__((always_inline)) void tile(int rows, struct block block, const float *a, ptrdiff_t a_stride,
                                                       const float *panel, const float *bias, float *y,
                                                       ptrdiff_t y_stride) {
    vector sums[ROWS][2];
    for (int i = 0; i < rows; i++) sums[i][0] = sums[i][1] = (vector){0} + (bias && block.is_first ? bias[i] : 0.0f);
    for (ptrdiff_t k = 0; k < block.depth; k++) {
        const vector *b = (const vector *)(panel + k * COLUMNS);
        for (int i = 0; i < rows; i++) {
            sums[i][0] += a[i * a_stride + k] * b[0];
            sums[i][1] += a[i * a_stride + k] * b[1];
        }
    }
    for (int i = 0; i < rows; i++) {
        float *out = y + i * y_stride;
        if (block.columns == COLUMNS) {
            vector *whole = (vector *)out;
            if (block.is_first) whole[0] = sums[i][0], whole[1] = sums[i][1];
            else whole[0] += sums[i][0], whole[1] += sums[i][1];
        } else {
            const vector row[2] = {sums[i][0], sums[i][1]};
            float part[COLUMNS];
            memcpy(part, row, sizeof part);
            for (ptrdiff_t j = 0; j < block.columns; j++) out[j] = block.is_first ? part[j] : out[j] + part[j];
        }
    }
}

static void apply_panel(ptrdiff_t rows, struct block block, const float *a, ptrdiff_t a_stride, const float *panel,
                        const float *bias, float *y, ptrdiff_t y_stride) {
    ptrdiff_t i = 0;
    for (; i + ROWS <= rows; i += ROWS)
        tile(ROWS, block, a + i * a_stride, a_stride, panel, bias ? bias + i : NULL, y + i * y_stride, y_stride);
    for (; i < rows; i++)
        tile(1, block, a + i * a_stride, a_stride, panel, bias ? bias + i : NULL, y + i * y_stride, y_stride);
}

/* After `done` terms: at the end of a run, add the sums to their totals. They start again from 0, or are final. */
static void end_run(struct graft_c_workspace space, ptrdiff_t done, ptrdiff_t depth, ptrdiff_t count, float *y) {
    if (!space.totals || (done % space.run && done < depth)) return;
    for (ptrdiff_t i = 0; i < count; i++) {
        space.totals[i] = (done > space.run ? space.totals[i] : 0.0) + y[i];
        y[i] = done < depth ? 0.0f : (float)space.totals[i];
    }
}

void graft_c_matmul(ptrdiff_t rows, ptrdiff_t depth, ptrdiff_t columns, const float *a, const float *b, float *y,
                    struct graft_c_workspace space) {
    float *panel = space.panel;
    if (!depth && rows && columns) memset(y, 0, sizeof(float) * (size_t)(rows * columns));
    for (ptrdiff_t k0 = 0; k0 < depth; k0 += DEPTH) {
        for (ptrdiff_t j0 = 0; j0 < columns; j0 += COLUMNS) {
            const struct block block = {least(DEPTH, depth - k0), least(COLUMNS, columns - j0), k0 == 0};
            for (ptrdiff_t k = 0; k < block.depth; k++) {
                const float *from = b + (k0 + k) * columns + j0;
                if (block.columns == COLUMNS) memcpy(panel + k * COLUMNS, from, sizeof(float) * COLUMNS);
                else
                    for (int j = 0; j < COLUMNS; j++) panel[k * COLUMNS + j] = j < block.columns ? from[j] : 0.0f;
            }
            apply_panel(rows, block, a + k0, depth, panel, NULL, y + j0, columns);
        }
        end_run(space, k0 + DEPTH, depth, rows * columns, y);
    }
}

/* Row `k` of the panel is what one weight, of some channel and place in the window, meets at each of the pixels. */
static void gather_panel(const struct graft_c_conv *s, const float *x, ptrdiff_t k0, ptrdiff_t j0, struct block block,
                         float *panel) {
    const ptrdiff_t taps = s->window[0] * s->window[1], plane = s->in[0] * s->in[1];
    for (ptrdiff_t first = 0; first < least(taps, block.depth); first++) {
        const ptrdiff_t tap = (k0 + first) % taps;
        const ptrdiff_t down = tap / s->window[1] * s->dilation[0] - s->pad[0];
        const ptrdiff_t across = tap % s->window[1] * s->dilation[1] - s->pad[1];
        ptrdiff_t offsets[COLUMNS], out_row = j0 / s->out[1], out_column = j0 % s->out[1];
        int is_contiguous = 1;
        for (int j = 0; j < COLUMNS; j++) {
            const ptrdiff_t row = out_row * s->stride[0] + down, column = out_column * s->stride[1] + across;
            const int is_inside = j < block.columns && row >= 0 && row < s->in[0] && column >= 0 && column < s->in[1];
            offsets[j] = is_inside ? row * s->in[1] + column : -1;
            is_contiguous &= is_inside && offsets[j] == offsets[0] + j;
            if (++out_column == s->out[1]) out_column = 0, out_row++;
        }
        for (ptrdiff_t k = first, channel = (k0 + first) / taps; k < block.depth; k += taps, channel++) {
            const float *from = x + channel * plane;
            if (is_contiguous) memcpy(panel + k * COLUMNS, from + offsets[0], sizeof(float) * COLUMNS);
            else
                for (int j = 0; j < COLUMNS; j++) panel[k * COLUMNS + j] = offsets[j] < 0 ? 0.0f : from[offsets[j]];
        }
    }
}

/* Adds some taps of one input plane to one output plane, where a panel would be used only once. */
static __attribute__((noinline)) void depthwise(const struct graft_c_conv *s, const float *x, const float *weights,
                                                ptrdiff_t first, ptrdiff_t last, float *restrict y) {
    const ptrdiff_t width = s->out[1], stride = s->stride[1];
    for (ptrdiff_t tap = first; tap < last; tap++) {
        const ptrdiff_t down = tap / s->window[1] * s->dilation[0] - s->pad[0];
        const ptrdiff_t across = tap % s->window[1] * s->dilation[1] - s->pad[1];
        const ptrdiff_t begin = across < 0 ? (stride - 1 - across) / stride : 0;
        const ptrdiff_t end = least(width, (s->in[1] - across + stride - 1) / stride);
        const float weight = weights[tap];
        for (ptrdiff_t i = 0; i < s->out[0]; i++) {
            const ptrdiff_t row = i * s->stride[0] + down;
            if (row < 0 || row >= s->in[0]) continue;
            for (ptrdiff_t j = begin; j < end; j++) y[i * width + j] += weight * x[row * s->in[1] + j * stride + across];
        }
    }
}

void graft_c_conv(const struct graft_c_conv *s, const float *x, const float *weights, const float *bias, float *y,
                  struct graft_c_workspace space) {
    const ptrdiff_t channels = s->channels / s->groups, rows = s->outputs / s->groups;
    const ptrdiff_t depth = channels * s->window[0] * s->window[1], pixels = s->out[0] * s->out[1];
    for (ptrdiff_t part = 0; part < s->batch * s->groups; part++) {
        const ptrdiff_t first_row = part % s->groups * rows;
        const float *in = x + part * channels * s->in[0] * s->in[1], *own = weights + first_row * depth;
        float *out = y + part * rows * pixels;
        if (channels == 1 && rows == 1) {
            const float start = bias ? bias[first_row] : 0.0f;
            for (ptrdiff_t i = 0; i < pixels; i++) out[i] = start;
            for (ptrdiff_t tap = 0; tap < depth; tap += space.run) {
                depthwise(s, in, own, tap, least(tap + space.run, depth), out);
                end_run(space, tap + space.run, depth, pixels, out);
            }
            continue;
        }
        for (ptrdiff_t k0 = 0; k0 < depth; k0 += DEPTH) {
            for (ptrdiff_t j0 = 0; j0 < pixels; j0 += COLUMNS) {
                const struct block block = {least(DEPTH, depth - k0), least(COLUMNS, pixels - j0), k0 == 0};
                gather_panel(s, in, k0, j0, block, space.panel);
                apply_panel(rows, block, own + k0, depth, space.panel, bias ? bias + first_row : NULL, out + j0, pixels);
            }
            end_run(space, k0 + DEPTH, depth, rows * pixels, out);
        }
    }
}
