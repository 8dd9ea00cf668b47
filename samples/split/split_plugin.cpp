// Split_TRT, the plugin that config.py names, for TensorRT 8.0 to 8.6. It cuts a float32 image into equal parts.
// docs/guides/tensorrt-8.md has the command that builds it.
//
//   axis          As TensorFlow counts: 1 is height, 2 width, 3 or -1 channels. The parser hands over C, H, W.
//   num           How many parts there are. Each is an output.
//   output_index  Optional, for `--bind index`: that part is the only output.

#include <NvInferRuntime.h>
#include <cuda.h>

#include <cstdio>
#include <cstring>

using namespace nvinfer1;

namespace {

char const* const kName = "Split_TRT";
char const* const kVersion = "1";

// All that an engine stores of the plugin.
struct State {
    int axis = 0;  // of C, H, W
    int parts = 2;
    int onlyPart = -1;
    int sizes[3] = {};  // of the input
};

class Split : public IPluginV2 {
public:
    explicit Split(State const& state) : mState(state) {}

    int getNbOutputs() const noexcept override { return mState.onlyPart < 0 ? mState.parts : 1; }

    Dims getOutputDimensions(int, Dims const* inputs, int) noexcept override {
        Dims part = inputs[0];
        if (part.nbDims != 3 || part.d[mState.axis] % mState.parts != 0) {
            std::fprintf(stderr, "%s needs C, H, W that divide into %d equal parts.\n", kName, mState.parts);
            part.nbDims = -1;
            return part;
        }
        part.d[mState.axis] /= mState.parts;
        return part;
    }

    bool supportsFormat(DataType type, PluginFormat format) const noexcept override {
        return type == DataType::kFLOAT && format == PluginFormat::kLINEAR;
    }

    void configureWithFormat(Dims const* inputs, int, Dims const*, int, DataType, PluginFormat, int) noexcept override {
        std::memcpy(mState.sizes, inputs[0].d, sizeof mState.sizes);
    }

    // The axes before the cut count the rows of a matrix, and each part is a block of its columns.
    int enqueue(int batch, void const* const* inputs, void* const* outputs, void*, cudaStream_t stream) noexcept override {
        size_t rows = batch;
        size_t rowBytes = sizeof(float);
        for (int axis = 0; axis < mState.axis; ++axis) rows *= mState.sizes[axis];
        for (int axis = mState.axis; axis < 3; ++axis) rowBytes *= mState.sizes[axis];

        for (int output = 0; output < getNbOutputs(); ++output) {
            int const part = mState.onlyPart < 0 ? output : mState.onlyPart;
            CUDA_MEMCPY2D block{};
            block.Height = rows;
            block.WidthInBytes = rowBytes / mState.parts;
            block.srcMemoryType = CU_MEMORYTYPE_DEVICE;
            block.srcDevice = reinterpret_cast<CUdeviceptr>(inputs[0]) + part * block.WidthInBytes;
            block.srcPitch = rowBytes;
            block.dstMemoryType = CU_MEMORYTYPE_DEVICE;
            block.dstDevice = reinterpret_cast<CUdeviceptr>(outputs[output]);
            block.dstPitch = block.WidthInBytes;
            if (cuMemcpy2DAsync(&block, stream) != CUDA_SUCCESS) return 1;
        }
        return 0;
    }

    size_t getSerializationSize() const noexcept override { return sizeof mState; }
    void serialize(void* buffer) const noexcept override { std::memcpy(buffer, &mState, sizeof mState); }
    IPluginV2* clone() const noexcept override { return new Split(mState); }
    void destroy() noexcept override { delete this; }

    char const* getPluginType() const noexcept override { return kName; }
    char const* getPluginVersion() const noexcept override { return kVersion; }
    char const* getPluginNamespace() const noexcept override { return ""; }
    void setPluginNamespace(char const*) noexcept override {}
    size_t getWorkspaceSize(int) const noexcept override { return 0; }
    int initialize() noexcept override { return 0; }
    void terminate() noexcept override {}

private:
    State mState;
};

int fieldOf(PluginFieldCollection const* given, char const* name, int usual) {
    for (int index = 0; index < given->nbFields; ++index) {
        PluginField const& field = given->fields[index];
        if (field.data && std::strcmp(field.name, name) == 0) return *static_cast<int const*>(field.data);
    }
    return usual;
}

class SplitCreator : public IPluginCreator {
public:
    // The parser passes only the fields that are listed here.
    PluginFieldCollection const* getFieldNames() noexcept override {
        static PluginField const fields[] = {
            {"axis", nullptr, PluginFieldType::kINT32, 1},
            {"num", nullptr, PluginFieldType::kINT32, 1},
            {"output_index", nullptr, PluginFieldType::kINT32, 1},
        };
        static PluginFieldCollection const collection{3, fields};
        return &collection;
    }

    IPluginV2* createPlugin(char const*, PluginFieldCollection const* given) noexcept override {
        int const axis = fieldOf(given, "axis", 3);
        bool const isChannels = axis == 3 || axis == -1;
        State state;
        state.axis = isChannels ? 0 : axis;
        state.parts = fieldOf(given, "num", 2);
        state.onlyPart = fieldOf(given, "output_index", -1);
        if (!(isChannels || axis == 1 || axis == 2) || state.parts < 1 || state.onlyPart >= state.parts) {
            std::fprintf(stderr, "%s needs an axis of 1 to 3, a positive num, and an output_index below it.\n", kName);
            return nullptr;
        }
        return new Split(state);
    }

    IPluginV2* deserializePlugin(char const*, void const* stored, size_t size) noexcept override {
        State state;
        if (size != sizeof state) return nullptr;
        std::memcpy(&state, stored, size);
        return new Split(state);
    }

    char const* getPluginName() const noexcept override { return kName; }
    char const* getPluginVersion() const noexcept override { return kVersion; }
    char const* getPluginNamespace() const noexcept override { return ""; }
    void setPluginNamespace(char const*) noexcept override {}
};

}  // namespace

REGISTER_TENSORRT_PLUGIN(SplitCreator);
