/* Linked into a Relax library that holds its weights, which TVM would copy as it loads. Here they
 * are read in place, so processes share them. It is both C and C++. WEIGHTS names their file. */
#include <stdlib.h>

__asm__(".pushsection .rodata.weights, \"a\"\n"
        ".balign 4096\n"
        "onnx_rewrite_weights: .incbin \"" WEIGHTS "\"\n"
        ".popsection");

DECLARED __attribute__((visibility("hidden"))) const char onnx_rewrite_weights[];
DECLARED int TVMFFITensorFromDLPack(DLManagedTensor *, int32_t alignment, int32_t is_dense, void **);

/* Takes the offset, the code and the bits of the dtype, and the dims. */
EXPORTED int __tvm_ffi_onnx_rewrite_weight(void *self, const FFIAny *arguments, int32_t count,
                                           FFIAny *result) {
    (void)self;
    DLManagedTensor *managed = (DLManagedTensor *)calloc(1, sizeof *managed + count * sizeof(int64_t));
    if (!managed) return raise_error("RuntimeError", "out of memory");
    DLTensor *tensor = &managed->tensor;
    managed->deleter = (void (*)(DLManagedTensor *))free;
    tensor->data = (void *)(onnx_rewrite_weights + arguments[0].as.number);
    tensor->device.type = DL_CPU;
    tensor->dtype.code = (uint8_t)arguments[1].as.number;
    tensor->dtype.bits = (uint8_t)arguments[2].as.number;
    tensor->dtype.lanes = 1;
    tensor->shape = (int64_t *)(managed + 1);
    for (int i = 3; i < count; i++) tensor->shape[tensor->ndim++] = arguments[i].as.number;
    int status = TVMFFITensorFromDLPack(managed, 0, 0, &result->as.object);
    if (!status) result->type = FFI_TENSOR;
    return status;
}
