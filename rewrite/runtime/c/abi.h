/* The part of DLPack's and TVM's binary interfaces that we use, so that no header of TVM is needed. */
#ifndef ONNX_REWRITE_ABI_H
#define ONNX_REWRITE_ABI_H

#include <stddef.h>
#include <stdint.h>

enum { DL_CPU = 1, DL_CUDA = 2 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_BOOL = 6 };
enum { NAIVE_ALLOCATOR = 1, POOLED_ALLOCATOR = 2 };
enum { ALIGNMENT = 64 };

typedef struct {
    int32_t type, id;
} DLDevice;

typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} DLDataType;

typedef struct {
    void *data;
    DLDevice device;
    int32_t ndim;
    DLDataType dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;

typedef struct DLManagedTensor {
    DLTensor tensor;
    void *context;
    void (*deleter)(struct DLManagedTensor *);
} DLManagedTensor;

/* tvm-ffi, which Relax is built on. */

enum {
    FFI_INT = 1,
    FFI_BOOL = 2,
    FFI_DTYPE = 5,
    FFI_RAW_STRING = 8,
    FFI_SMALL_STRING = 11,
    FFI_FIRST_OBJECT = 64,
    FFI_FUNCTION = 68,
    FFI_SHAPE = 69,
    FFI_TENSOR = 70,
    FFI_ARRAY = 71,
};

typedef struct {
    int32_t type;
    uint32_t small_length;
    union {
        int64_t number;
        void *object;
        const char *text;
        DLDataType dtype;
    } as;
} FFIAny;

typedef struct {
    const char *data;
    size_t size;
} FFIBytes;

/* A tensor's DLTensor, a string's bytes and an error's texts all follow a header of 24 bytes. */
#define FFI_CONTENT(type, object) ((type *)((char *)(object) + 24))

#endif
