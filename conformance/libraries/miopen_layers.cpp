// Layers of a network by MIOpen, which compiles their kernels as it goes, against the host. `run` builds and runs it.

#include <miopen/miopen.h>

#include <algorithm>
#include <cmath>

#include "numbers.h"

#define MI_OK(call) CHECK_EQ(call, miopenStatusSuccess)

constexpr int IMAGES = 2, CHANNELS = 32, SIDE = 14, PIXELS = SIDE * SIDE, COUNT = IMAGES * CHANNELS * PIXELS;
static float one = 1, zero = 0;

static miopenTensorDescriptor_t shape(int images, int side) {
    miopenTensorDescriptor_t made;
    MI_OK(miopenCreateTensorDescriptor(&made));
    MI_OK(miopenSet4dTensorDescriptor(made, miopenFloat, images, CHANNELS, side, side));
    return made;
}

// An input, and an output of the same shape.
struct Layer {
    miopenHandle_t handle;
    miopenTensorDescriptor_t tensor = shape(IMAGES, SIDE);
    std::vector<int> input = small_numbers(COUNT);
    void *x = upload<float>(input), *y = upload<float>(input);

    Layer() { MI_OK(miopenCreate(&handle)); }

    double at(int image, int channel, int pixel) const { return input[(image * CHANNELS + channel) * PIXELS + pixel]; }

    template <class Host> void check(Host host) const {
        std::vector<float> output = download<float>(y, COUNT);
        for (int i = 0; i < COUNT; i++) {
            double expected = host(i / PIXELS / CHANNELS, i / PIXELS % CHANNELS, i % PIXELS);
            if (!(std::abs(output[i] - expected) <= 1e-5 * (1 + std::abs(expected))))
                FAIL("element %d is %g, not %g", i, output[i], expected);
        }
    }
};

CASE(rectifier) {
    Layer it;
    miopenActivationDescriptor_t relu;
    MI_OK(miopenCreateActivationDescriptor(&relu));
    MI_OK(miopenSetActivationDescriptor(relu, miopenActivationRELU, 0, 0, 0));
    MI_OK(miopenActivationForward(it.handle, relu, &one, it.tensor, it.x, &zero, it.tensor, it.y));
    it.check([&](int image, int channel, int pixel) { return std::max(it.at(image, channel, pixel), 0.0); });
}

CASE(softmax) {
    Layer it;
    MI_OK(miopenSoftmaxForward_V2(it.handle, &one, it.tensor, it.x, &zero, it.tensor, it.y, MIOPEN_SOFTMAX_ACCURATE,
                                  MIOPEN_SOFTMAX_MODE_CHANNEL));
    it.check([&](int image, int channel, int pixel) {
        double sum = 0;
        for (int other = 0; other < CHANNELS; other++) sum += std::exp(it.at(image, other, pixel));
        return std::exp(it.at(image, channel, pixel)) / sum;
    });
}

CASE(batch_normalisation) {
    Layer it;
    std::vector<int> scale = small_numbers(CHANNELS), bias = small_numbers(CHANNELS);
    const double epsilon = 1e-5;
    MI_OK(miopenBatchNormalizationForwardTraining(it.handle, miopenBNSpatial, &one, &zero, it.tensor, it.x, it.tensor,
                                                  it.y, shape(1, 1), upload<float>(scale), upload<float>(bias), 1,
                                                  nullptr, nullptr, epsilon, nullptr, nullptr));
    it.check([&](int image, int channel, int pixel) {
        double mean = 0, mean_square = 0;
        for (int i = 0; i < IMAGES * PIXELS; i++) {
            double value = it.at(i / PIXELS, channel, i % PIXELS);
            mean += value / (IMAGES * PIXELS), mean_square += value * value / (IMAGES * PIXELS);
        }
        double deviation = std::sqrt(mean_square - mean * mean + epsilon);
        return scale[channel] * (it.at(image, channel, pixel) - mean) / deviation + bias[channel];
    });
}

CASE(convolution_by_each_algorithm) {
    Layer it;
    std::vector<int> weights = small_numbers(CHANNELS * CHANNELS * 9);
    auto host = [&](int image, int channel, int pixel) {
        double sum = 0;
        for (int tap = 0; tap < CHANNELS * 9; tap++) {
            int row = pixel / SIDE + tap / 3 % 3 - 1, column = pixel % SIDE + tap % 3 - 1;
            if (row >= 0 && row < SIDE && column >= 0 && column < SIDE)
                sum += it.at(image, tap / 9, row * SIDE + column) * weights[channel * CHANNELS * 9 + tap];
        }
        return sum;
    };
    miopenConvolutionDescriptor_t padded;
    MI_OK(miopenCreateConvolutionDescriptor(&padded));
    MI_OK(miopenInitConvolutionDescriptor(padded, miopenConvolution, 1, 1, 1, 1, 1, 1));
    miopenTensorDescriptor_t filter = shape(CHANNELS, 3);
    void *w = upload<float>(weights), *workspace;
    const size_t room = 64 << 20;
    CHECK_EQ(hipMalloc(&workspace, room), hipSuccess);
    miopenConvAlgoPerf_t algorithms[5];
    int found = 0;
    MI_OK(miopenFindConvolutionForwardAlgorithm(it.handle, it.tensor, it.x, filter, w, padded, it.tensor, it.y, 5,
                                                &found, algorithms, workspace, room, false));
    CHECK(found >= 2);
    for (int i = 0; i < found; i++) {
        CHECK_EQ(hipMemset(it.y, 0xff, COUNT * sizeof(float)), hipSuccess);
        MI_OK(miopenConvolutionForward(it.handle, &one, it.tensor, it.x, filter, w, padded, algorithms[i].fwd_algo,
                                       &zero, it.tensor, it.y, workspace, room));
        it.check(host);
    }
}
