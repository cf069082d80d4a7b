// The default feature map: Fourier features, whose tiles and waves fourier.py explains, and a small network.
//
// A warp works on one tile or on the network, with a row in each lane, and shares nothing with other warps. Each row's
// waves come from the CPU kernel's own operations in its own order, not from __sincosf, so the two devices agree even
// on wild rows, whose float32 phases are mostly rounding. There is no #include, which NVRTC would not find.
//
// `rows` is (d, stride). Tile t reads columns[starts[t] : starts[t + 1]], and `turns` has 8 weights for each of them.

constexpr int WARP = 32;
constexpr int BASES = 8;
constexpr int FEATURES = 64;

// The phases, in turns, of ROWS rows at once, so that each weight is loaded once for them all.
template <int ROWS>
__device__ __forceinline__ void project(const float* rows, int stride, const int (&at)[ROWS], int first, int last,
                                        const int* columns, const float4* turns, float (&phases)[ROWS][BASES]) {
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
#pragma unroll
        for (int j = 0; j < BASES; ++j) phases[r][j] = 0.f;
    for (int k = first; k < last; ++k) {
        const float* column = rows + (long long)columns[k] * stride;
        const float4 u = turns[2 * k], v = turns[2 * k + 1];
        const float weights[BASES] = {u.x, u.y, u.z, u.w, v.x, v.y, v.z, v.w};
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            const float value = column[at[r]];
#pragma unroll
            for (int j = 0; j < BASES; ++j) phases[r][j] = fmaf(value, weights[j], phases[r][j]);
        }
    }
}

__device__ __forceinline__ float polynomial(float x, float c0, float c1, float c2, float c3, float c4, float c5) {
    return fmaf(fmaf(fmaf(fmaf(fmaf(x, c5, c4), x, c3), x, c2), x, c1), x, c0);
}

// Wave 2j is the cosine of base frequency j, and wave 2j + 1 its sine: COSINE and SINE of fourier.py.
__device__ __forceinline__ void make_waves(const float (&phases)[BASES], float (&waves)[2 * BASES]) {
#pragma unroll
    for (int j = 0; j < BASES; ++j) {
        const float r = phases[j] - rintf(phases[j]), square = r * r;
        waves[2 * j] =
            polynomial(square, 0.9999992216f, -19.73898252f, 64.92872662f, -85.27239701f, 58.79403871f, -21.07678212f);
        waves[2 * j + 1] = r *
            polynomial(square, 6.283182819f, -41.3414214f, 81.59618388f, -76.58010057f, 41.20539503f, -12.27126259f);
    }
}

// From the 8 x 8 products of u waves with v waves to the tile's 32 cosines and then its 32 sines.
template <typename Real>
__device__ __forceinline__ void add_angles(const Real (&products)[FEATURES], Real (&features)[FEATURES]) {
#pragma unroll
    for (int pair = 0; pair < 16; ++pair) {
        const int at = pair / 4 * 16 + pair % 4 * 2;
        const Real cos_cos = products[at], cos_sin = products[at + 1];
        const Real sin_cos = products[at + 8], sin_sin = products[at + 9];
        features[2 * pair] = cos_cos - sin_sin;
        features[2 * pair + 1] = cos_cos + sin_sin;
        features[32 + 2 * pair] = sin_cos + cos_sin;
        features[32 + 2 * pair + 1] = sin_cos - cos_sin;
    }
}

// Where a tile's feature stands in its block: all the cosines come before all the sines.
__device__ __forceinline__ int place(int feature, int tile, int tiles) {
    return (feature / 32 * tiles + tile) * 32 + feature % 32;
}

// One step of a sum across the warp. A lane keeps one half of its 2 * HALF values and trades the other with a partner.
template <int HALF>
__device__ __forceinline__ void halve(float (&values)[FEATURES], int lane) {
    const bool upper = lane & (HALF / 2);
#pragma unroll
    for (int i = 0; i < HALF; ++i) {
        const float kept = upper ? values[HALF + i] : values[i], given = upper ? values[i] : values[HALF + i];
        values[i] = kept + __shfl_xor_sync(0xffffffffu, given, HALF / 2);
    }
}

// Afterwards, the first two values of lane l are the totals of values 2l and 2l + 1.
__device__ __forceinline__ void sum_across_warp(float (&values)[FEATURES], int lane) {
    halve<32>(values, lane);
    halve<16>(values, lane);
    halve<8>(values, lane);
    halve<4>(values, lane);
    halve<2>(values, lane);
}

// Add each segment's features to its key's row of `sums`. A segment is (key, first row, end), and is short enough
// for float32. If `weighted`, each row counts for its entry of `factors`, which is otherwise not read.
// Grid: (segments, tiles / blockDim.y rounded up). Block: (32, any).
extern "C" __global__ void fourier_sums(const float* __restrict__ rows, int stride, int weighted,
                                        const float* __restrict__ factors, const int* __restrict__ segments,
                                        double* sums, int width, int offset, int tiles, const int* __restrict__ starts,
                                        const int* __restrict__ columns, const float4* __restrict__ turns,
                                        double scale) {
    constexpr int ROWS = 4;
    const int lane = threadIdx.x, tile = blockIdx.y * blockDim.y + threadIdx.y;
    if (tile >= tiles) return;  // a whole warp, so no shuffle below misses a lane
    const int* segment = segments + 3 * blockIdx.x;
    const int end = segment[2], first = starts[tile], last = starts[tile + 1];

    float products[FEATURES] = {};
    for (int row = segment[1] + lane; row < end; row += ROWS * WARP) {
        int at[ROWS];
#pragma unroll
        for (int r = 0; r < ROWS; ++r) at[r] = row + r * WARP < end ? row + r * WARP : row;
        float phases[ROWS][BASES];
        project(rows, stride, at, first, last, columns, turns, phases);
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            if (row + r * WARP >= end) continue;
            float waves[2 * BASES];
            make_waves(phases[r], waves);
            if (weighted) {
                const float factor = factors[at[r]];
#pragma unroll
                for (int i = 0; i < BASES; ++i) waves[i] *= factor;  // the u waves, in which every feature is linear
            }
#pragma unroll
            for (int i = 0; i < FEATURES; ++i) products[i] = fmaf(waves[i / 8], waves[8 + i % 8], products[i]);
        }
    }

    float features[FEATURES];
    add_angles(products, features);
    sum_across_warp(features, lane);
    double* total = sums + (long long)segment[0] * width + offset + place(2 * lane, tile, tiles);
    atomicAdd(total, scale * features[0]);
    atomicAdd(total + 1, scale * features[1]);
}

// Write the features of `count` rows to `out`, which is (D, count), for a covariance.
// Grid: (count / 32, tiles / blockDim.y), both rounded up. Block: (32, any).
extern "C" __global__ void fourier_features(const float* __restrict__ rows, int count, double* __restrict__ out,
                                            int offset, int tiles, const int* __restrict__ starts,
                                            const int* __restrict__ columns, const float4* __restrict__ turns,
                                            double scale) {
    const int at[1] = {int(blockIdx.x * WARP + threadIdx.x)}, tile = blockIdx.y * blockDim.y + threadIdx.y;
    if (at[0] >= count || tile >= tiles) return;
    float phases[1][BASES], waves[2 * BASES];
    project(rows, count, at, starts[tile], starts[tile + 1], columns, turns, phases);
    make_waves(phases[0], waves);
    double products[FEATURES], features[FEATURES];
#pragma unroll
    for (int i = 0; i < FEATURES; ++i) products[i] = scale * waves[i / 8] * waves[8 + i % 8];
    add_angles(products, features);
#pragma unroll
    for (int i = 0; i < FEATURES; ++i) out[(long long)(offset + place(i, tile, tiles)) * count + at[0]] = features[i];
}

constexpr int FOLDS = 4;
constexpr int UNITS = 32;

struct Network {
    int inputs, classes;
    const double* router;  // (inputs)
    const float4* hidden;  // (FOLDS, inputs + 1, UNITS); the biases come last
    const float4* output;  // (FOLDS, classes, UNITS)
    const float* biases;   // (FOLDS, classes)
};

// _exp of classifiers.py.
__device__ __forceinline__ float small_exp(float x) {
    const float t = fmaxf(x, -30.f) * (1.f / 64);
    float series = fmaf(fmaf(fmaf(fmaf(t, 1.f / 120, 1.f / 24), t, 1.f / 6), t, 0.5f), t, 1.f) * t;
#pragma unroll
    for (int i = 0; i < 6; ++i) series = fmaf(series, series, series + series);
    return series + 1.f;
}

// The probabilities of one row, whose values are `stride` apart. Those past the classes are left as they were.
__device__ __forceinline__ void classify(const float* row, int stride, const Network& net, float (&out)[FEATURES]) {
    double place = 0;
    for (int j = 0; j < net.inputs; ++j) place += net.router[j] * row[(long long)j * stride];
    const int fold = int((long long)floor(place) & (FOLDS - 1));

    float units[UNITS] = {};
    for (int step = 0; step <= net.inputs; ++step) {  // the biases first, as on the CPU
        const int j = step ? step - 1 : net.inputs;
        const float value = step ? fminf(fmaxf(row[(long long)j * stride], -10.f), 10.f) : 1.f;
        const float4* weights = net.hidden + (fold * (net.inputs + 1) + j) * (UNITS / 4);
#pragma unroll
        for (int h = 0; h < UNITS; h += 4) {
            const float4 w = weights[h / 4];
            units[h] = fmaf(value, w.x, units[h]);
            units[h + 1] = fmaf(value, w.y, units[h + 1]);
            units[h + 2] = fmaf(value, w.z, units[h + 2]);
            units[h + 3] = fmaf(value, w.w, units[h + 3]);
        }
    }
#pragma unroll
    for (int h = 0; h < UNITS; ++h) units[h] = fmaxf(units[h], 0.f);

    float largest = -1e30f, total = 0.f;
#pragma unroll
    for (int k = 0; k < FEATURES; ++k) {
        if (k >= net.classes) continue;
        const float4* weights = net.output + (fold * net.classes + k) * (UNITS / 4);
        float logit = net.biases[fold * net.classes + k];
#pragma unroll
        for (int h = 0; h < UNITS; h += 4) {
            const float4 w = weights[h / 4];
            logit = fmaf(units[h + 1], w.y, fmaf(units[h], w.x, logit));
            logit = fmaf(units[h + 3], w.w, fmaf(units[h + 2], w.z, logit));
        }
        out[k] = logit;
        largest = fmaxf(largest, logit);
    }
#pragma unroll
    for (int k = 0; k < FEATURES; ++k)
        if (k < net.classes) total += out[k] = small_exp(out[k] - largest);
    const float factor = 1.f / total;
#pragma unroll
    for (int k = 0; k < FEATURES; ++k)
        if (k < net.classes) out[k] *= factor;
}

// As fourier_sums. Grid: (segments). Block: (32, any), whose warps take the rows in turn.
extern "C" __global__ void network_sums(const float* __restrict__ rows, int stride, int weighted,
                                        const float* __restrict__ factors, const int* __restrict__ segments,
                                        double* sums, int width, int offset, int inputs, int classes,
                                        const double* __restrict__ router, const float4* __restrict__ hidden,
                                        const float4* __restrict__ output, const float* __restrict__ biases) {
    const Network net = {inputs, classes, router, hidden, output, biases};
    const int lane = threadIdx.x, *segment = segments + 3 * blockIdx.x;
    float totals[FEATURES] = {};
    for (int row = segment[1] + threadIdx.y * WARP + lane; row < segment[2]; row += blockDim.y * WARP) {
        float probabilities[FEATURES] = {};
        classify(rows + row, stride, net, probabilities);
        const float factor = weighted ? factors[row] : 1.f;
#pragma unroll
        for (int k = 0; k < FEATURES; ++k) totals[k] = fmaf(factor, probabilities[k], totals[k]);
    }
    sum_across_warp(totals, lane);
#pragma unroll
    for (int i = 0; i < 2; ++i)
        if (2 * lane + i < classes)
            atomicAdd(sums + (long long)segment[0] * width + offset + 2 * lane + i, double(totals[i]));
}

// As fourier_features. Grid: (count / 32, rounded up). Block: (32).
extern "C" __global__ void network_features(const float* __restrict__ rows, int count, double* __restrict__ out,
                                            int offset, int inputs, int classes, const double* __restrict__ router,
                                            const float4* __restrict__ hidden, const float4* __restrict__ output,
                                            const float* __restrict__ biases) {
    const Network net = {inputs, classes, router, hidden, output, biases};
    const int row = blockIdx.x * WARP + threadIdx.x;
    if (row >= count) return;
    float probabilities[FEATURES] = {};
    classify(rows + row, count, net, probabilities);
#pragma unroll
    for (int k = 0; k < FEATURES; ++k)
        if (k < classes) out[(long long)(offset + k) * count + row] = probabilities[k];
}
