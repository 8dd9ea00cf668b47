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
        ("#define COUNT(e) e->getNbBindings()", [], ["getNbBindings"]),
        ("int f(DimsCHW d, Box b) { return d.h() * b.h(); }", ["DimsCHW", "h"], []),
        ("auto n = 1U << static_cast<int>(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH);", ["kEXPLICIT_BATCH"], []),
        ("__global__ void k() {} void f(ICudaEngine& e) { k<<<e.getNbBindings(), 1>>>(); }", ["getNbBindings"], []),
    ],
)
def test_single_uses(tmp_path, code, is_patched, is_left):
    porting = port(tmp_path, {"a.cu": f"#include <NvInfer.h>\n{code}\n"})
    assert (patched(porting), left(porting), porting.unparsed) == (is_patched, is_left, ())
