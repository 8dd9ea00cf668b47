import re

import pytest

from tests.porting.harness import compile_cpp, left, needs_headers, patched, port

HEADER = """\
#ifndef NET_H
#define NET_H
#include <NvInfer.h>

struct Log : nvinfer1::ILogger {
    void log(Severity severity, const char* text) override {}
};
struct Queue { void enqueue(int, void**, void*, void*); void destroy(); };

class Net {
public:
    void build();
    bool run(void** buffers, cudaStream_t stream);
    int input() { return mEngine->getBindingIndex("in"); }
private:
    nvinfer1::ICudaEngine* mEngine;
    nvinfer1::IExecutionContext* mRunner;
    Queue* mContext;
};
#endif
"""
BODY = """\
#include "net.h"
#include "NvUffParser.h"
using namespace nvinfer1;

static Log gLog;
const int BATCH = 4;

void Net::build() {
    IBuilder* builder = createInferBuilder(gLog);
    auto network = builder->createNetwork();
    nvuffparser::IUffParser* parser = nvuffparser::createUffParser();
    parser->registerInput("in", DimsCHW(3, 20, 10), /* planar */ nvuffparser::UffInputOrder::kNCHW);
    if (BATCH) parser->registerOutput("out");
    parser->parse("models/net.uff", *network, DataType::kFLOAT);
    builder->setMaxBatchSize(BATCH);
    builder->setMaxWorkspaceSize(1 << 20);  // caf\xe9
    builder->setFp16Mode(true);
    mEngine = builder->buildCudaEngine(*network);
    parser->destroy();
    network->destroy();
    builder->destroy();
}

bool Net::run(void** buffers, cudaStream_t stream) {
    long size = mEngine->getMaxBatchSize();
    for (int i = 0; i < mEngine->getNbBindings(); ++i)
        if (!mEngine->bindingIsInput(i) && mEngine->getBindingDataType(i) == DataType::kFLOAT)
            size *= mEngine->getBindingDimensions(mEngine->getBindingIndex("out")).d[0];
    mContext->enqueue(1, buffers, nullptr, nullptr);
    mContext->destroy();
#if NV_TENSORRT_MAJOR < 6
    if (mEngine->getWorkspaceSize() || mRunner->execute(1, buffers))
#else
    if (size)
#endif
        return mRunner->execute(2, buffers);
    return mRunner->enqueue(BATCH, buffers, stream, nullptr);
}
"""
FILES = {"net.h": HEADER, "net.cpp": BODY.replace("\n", "\r\n").encode("latin-1")}


def test_an_application_is_ported(tmp_path):
    porting = port(tmp_path, FILES)
    assert not left(porting) and not porting.unparsed
    assert porting.commands[0].command == (
        "uffmig migrate models/net.uff -o models/migrated --uff-input in,3,20,10 -O out --max-batch 4 --precision fp16"
    )
    content = (tmp_path / "net.cpp").read_bytes()
    assert content.count(b"\n") == content.count(b"\r\n")
    for kept in (b"/* planar */", b"// caf\xe9", b"mContext->enqueue(1,", b"mContext->destroy", b"mRunner->execute(1,"):
        assert kept in content
    assert b"if (BATCH) {}\r\n" in content
    assert b"config.reset();\r\n    delete builder;" in content
    assert b"ported::enqueueBatch(*mRunner, BATCH, buffers, stream, nullptr)" in content
    assert "text) noexcept override" in (tmp_path / "net.h").read_text()
    assert not port(tmp_path, {}).uses


def test_a_second_run_does_not_settle_what_the_first_left_open(tmp_path):
    calls = "c->enqueue(1, b, s, 0); c->enqueueV2(b, s, 0); c->getBindingDimensions(0);"
    for files in ({"a.cpp": f"#include <NvInfer.h>\nvoid f(IExecutionContext* c) {{ {calls} }}\n"}, {}):
        assert left(port(tmp_path, files)) == ["getBindingDimensions"]


@needs_headers
def test_the_ported_application_compiles(tmp_path):
    port(tmp_path, FILES)
    compile_cpp(tmp_path / "net.cpp")


@pytest.mark.parametrize(
    ("code", "is_patched", "is_left"),
    [
        ("void f(IRuntime* r) { r->deserializeCudaEngine(data, size, nullptr); }", ["deserializeCudaEngine"], []),
        ("void f(IRuntime* r) { r->deserializeCudaEngine(data, size, &factory); }", [], ["deserializeCudaEngine"]),
        ("void f(IRuntime* r) { r->deserializeCudaEngine(data, size); }", [], []),
        ("void f(std::shared_ptr<ICudaEngine> e) { e->destroy(); }", [], ["destroy"]),
        ("void f(IPluginV2* p, IExecutionContext* c) { p->destroy(); c->setDebugSync(true); }", [], []),
        ("void f(IRuntime* r, ICudaEngine* e) { r->destroy();\ne->destroy(); }", ["destroy"] * 2, ["destroy"]),
        ("struct D { template <class T> void operator()(T* t) { t->destroy(); } };", [], ["destroy"]),
        (
            "class P : public nvinfer1::IPluginV2Ext {}; class F : IPluginFactory {};",
            [],
            ["IPluginV2Ext", "IPluginFactory"],
        ),
        ("using namespace nvcaffeparser1; IBlobNameToTensor* b;", [], ["nvcaffeparser1", "IBlobNameToTensor"]),
        ("void f(Dims a) { int* p = a.d;\nmemcpy(p, &a.d[1], 4); std::fill_n(a.d, 2, 1); }", [], ["d", "d"]),
        ("void f(INetworkDefinition& n) { n.addFullyConnected(x, 1, w, b); }", [], ["addFullyConnected"]),
        ("#define COUNT(e) e->getNbBindings()", [], ["getNbBindings"]),
        ("#define FREE(x) if (x) x->destroy()\n#define ADD(q) q.enqueue(job)", [], ["destroy"]),
        ("void f(Pool p) { p.all[0]->enqueue(1, b, s, 0); p.jobs.enqueue(job); }", [], ["enqueue"]),
        ("auto free = [](auto* p) { p->destroy(); };", [], ["destroy"]),
        ("auto a = nvinfer1::ResizeMode::kLINEAR; auto b = RNNOperation::kLSTM;", ["ResizeMode"], ["RNNOperation"]),
        ("enum class ResizeMode { kFit }; ResizeMode a = ResizeMode::kFit;", [], []),
        ("struct L : ILogger { void log(Severity s, char const* m) NOEXCEPT override {} };", [], []),
        ("struct L : ILogger { void log(Severity s, char const* m) TRTNOEXCEPT override {} };", ["log"], []),
        ("int f(DimsCHW d, Box b) { return d.h() * b.h(); }", ["DimsCHW", "h"], []),
        ("auto n = 1U << static_cast<int>(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH);", ["kEXPLICIT_BATCH"], []),
        ("__global__ void k() {} void f(ICudaEngine& e) { k<<<e.getNbBindings(), 1>>>(); }", ["getNbBindings"], []),
    ],
)
def test_single_uses(tmp_path, code, is_patched, is_left):
    porting = port(tmp_path, {"a.cu": f"#include <NvInfer.h>\n{code}\n"})
    assert (patched(porting), left(porting), porting.unparsed) == (is_patched, is_left, ())


LAYERS = """\
#include <NvInfer.h>
#include <algorithm>
#include <cstdio>
#include <vector>
using namespace nvinfer1;
struct Own { float d[3]; };
void build(INetworkDefinition* net, ITensor& x, Weights w, DimsHW k) {
    auto conv = net->addConvolution(x, 8, {3, 3}, w, {});
    conv->setStride(k);
    conv->setPrePadding(k);
    net->addPadding(x, k, k)->setPrePadding(k);
    net->addSlice(x, k, k, k)->setStride(k);
    net->addPoolingNd(x, PoolingType::kMAX, Dims{2, {2, 2}, {}});
}
std::vector<int> sizes(Dims const* in, DimsCHW image, DimsHW k, Own own, int n, int64_t wide) {
    printf("%s %d %ld %5i%%", "a", in[0].d[0], long(in[0].d[1]), 2 * image.c());
    n = std::max(n, k.h() - 1) + std::min<int>(n, k.d[1]) + std::max(own.d[0], 1.f) + std::max(wide, k.d[0]);
    Dims3 same{k.d[0], k.d[1], n};
    return {same.d[0], n};
}
"""


def test_layers_and_sizes_keep_their_meaning(tmp_path):
    porting = port(tmp_path, {"a.cpp": LAYERS})
    text = (tmp_path / "a.cpp").read_text()
    assert not left(porting) and not port(tmp_path, {}).uses
    for part in ("Nd(x, 8, nvinfer1::DimsHW{3, 3}, w, {})", "conv->setPrePadding(k)", "k)->setStride(k)", "{2, 2}})"):
        assert part in text
    assert re.findall(r"static_cast<int>\((.+?[\])])\)", text) == ["in[0].d[0]", "image.d[0]", "k.h()", "same.d[0]"]


@needs_headers
def test_ported_layers_and_sizes_compile(tmp_path):
    port(tmp_path, {"a.cpp": LAYERS})
    compile_cpp(tmp_path / "a.cpp")


def test_overrides_become_noexcept_in_the_header_and_the_body(tmp_path):
    header = """\
        #include <NvInfer.h>
        struct Base : nvinfer1::IPluginV2Ext { int getNbOutputs() const NOEXCEPT override; };
        struct Mine : Base { int enqueue(int, const void* const*, void** out, void*, cudaStream_t) override; };
        struct Queue { int enqueue(int); };
        """
    body = (
        "int Mine::enqueue(int, const void* const*, void** out, void*, cudaStream_t) {}\nint Queue::enqueue(int) {}\n"
    )
    porting = port(tmp_path, {"a.h": header, "a.cpp": body}, "8.6")
    assert [(use.file.name, use.line) for use in porting.uses if use.is_patched] == [("a.cpp", 1), ("a.h", 3)]
    assert left(porting) == ["enqueue"] * 2 and "void* const*`" in porting.uses[1].replacement


def test_settings_in_macros_enumerations_and_loops(tmp_path):
    source = """\
        #include <NvUffParser.h>
        #define SIDE (24) // pixels
        #define HEIGHT SIDE
        #define INPUT "in"
        #define BATCH 2 * count
        enum { kWidth = 16 };
        bool build(IBuilder* builder, INetworkDefinition* network) {
            auto parser = nvuffparser::createUffParser();
            if (!parser->registerInput(INPUT, Dims3(3, HEIGHT, kWidth), UffInputOrder::kNCHW)) return false;
            std::vector<std::string> const outputs = {"a", "b"};
            for (auto const& name : outputs) parser->registerOutput(name.c_str());
            builder->setMaxBatchSize(BATCH);
            return parser->parse("m.uff", *network);
        }
        """
    (implied,) = port(tmp_path, {"a.cpp": source}).commands
    assert implied.command.endswith("--uff-input in,3,24,16 -O a -O b --max-batch BATCH")
    assert "if (!true) return" in (tmp_path / "a.cpp").read_text()


@pytest.mark.parametrize(
    "body",
    [
        "if (!mode) goto done;\n{}\ndone:\nreturn;",
        "switch (mode) {{\ncase 1:\n{}\n}}",
    ],
)
def test_no_variable_is_declared_where_a_jump_passes_it(tmp_path, body):
    start = "#include <NvInfer.h>\nvoid f(IBuilder* builder, INetworkDefinition* network, int mode) {\n"
    porting = port(tmp_path, {"a.cpp": start + body.format("builder->buildCudaEngine(*network);") + "\n}\n"})
    assert (left(porting), porting.patch) == (["buildCudaEngine"], None)


def test_helpers_stay_within_the_branch_that_has_tensorrt(tmp_path):
    text = """
        #ifdef WITH_TENSORRT
        #include <NvInfer.h>
        void run(nvinfer1::IExecutionContext* context, void** buffers) { context->execute(1, buffers); }
        #else
        void run() {}
        #endif
    """
    assert patched(port(tmp_path, {"a.cpp": text})) == ["execute"]
    text = (tmp_path / "a.cpp").read_text()
    assert text.index("<NvInfer.h>") < text.index("namespace ported") < text.index("#else")


def test_only_overrides_become_noexcept(tmp_path):
    text = """
        #include <NvInfer.h>
        namespace nvuffparser { class IUffParser; }
        struct Own { void log(nvinfer1::ILogger::Severity, const char* text) { throw text; } };
        struct Pool : nvinfer1::IGpuAllocator {
            void* allocate(uint64_t size, uint64_t alignment, uint32_t flags) override;
            void free(void* memory) override;
        };
    """
    porting = port(tmp_path, {"a.cpp": text})
    assert (patched(porting), left(porting)) == (["nvuffparser", "IUffParser", "allocate"], ["free"])
    assert "namespace nvonnxparser { class IParser; }" in (tmp_path / "a.cpp").read_text()


@pytest.mark.parametrize(
    ("body", "listed"),
    [
        ("if (runtime) { runtime->destroy(); }\nif (engine) engine->destroy();", ["destroy"]),
        ("engine = runtime->deserializeCudaEngine(plan, 4);\nruntime->destroy();", ["destroy"]),
        ("if (!engine) { runtime->destroy(); return; }\nengine->destroy();\nruntime->destroy();", []),
    ],
)
def test_a_runtime_must_outlive_its_engine(tmp_path, body, listed):
    text = f"#include <NvInfer.h>\nvoid f(IRuntime* runtime, ICudaEngine*& engine) {{\n{body}\n}}\n"
    assert left(port(tmp_path, {"a.cpp": text})) == listed
